"""Looking after the database: restoring and pruning it, analysts' roles, and runs' priorities."""

from pathlib import Path

from orchestrator.lab import Lab
from orchestrator.services import submitting
from orchestrator.spec import RunSpec
from orchestrator.store import backup, libpq, pruning, roles, runs, schema


def restore(lab: Lab, file: Path, replace: bool) -> int | None:
    """Returns how many runs the database now has, or None if its schema needs an upgrade."""
    backup.restore(lab.unchecked_database, file, lab.postgres_program, replace)
    with lab.unchecked_database.snapshot() as connection:
        is_current = schema.revision(connection) == schema.REVISIONS[-1]
        return len(runs.list_runs(connection)) if is_current else None


def find_unused(lab: Lab) -> list[pruning.Unused]:
    with lab.database.snapshot() as connection:
        return pruning.find_unused(connection)


def prune(lab: Lab, unused: list[pruning.Unused]) -> int:
    """Remove those of these jobs that are still unused, and return how many there were."""
    return pruning.prune(lab.database, unused)


def set_priority(lab: Lab, name: str, priority: int) -> None:
    RunSpec("", priority=priority)  # This checks it.
    with lab.database.transaction() as connection:
        submitting.prioritise(connection, runs.get_locked(connection, name), priority)


def admit_analyst(lab: Lab, name: str, new_password: bool) -> str | None:
    """Returns the role's URL if it was given a new password."""
    with lab.database.transaction() as connection:
        password = roles.admit(connection, name, new_password)
    return password and libpq.url_for(lab.database_url, name, password)


def dismiss_analyst(lab: Lab, name: str) -> None:
    with lab.database.transaction() as connection:
        roles.dismiss(connection, name)
