"""Which revision of the schema a database has, and upgrading it."""

from pathlib import Path

from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.store.database import Database, run
from orchestrator.store.locks import lock_schema

# By its path, since many projects have a package of that name.
_FOLDER = Path(__file__).parents[2] / "migrations"
# Read from the files' names: importing Alembic would slow every command down.
REVISIONS = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))


def revision(connection: Connection) -> str | None:
    """None for a database that iapctl has not set up."""
    if not run(connection, "SELECT to_regclass('alembic_version')").scalar():
        return None
    return run(connection, "SELECT version_num FROM alembic_version").scalar()


def check(found: str | None) -> None:
    """Refuse a database whose schema is not this code's."""
    if found is None:
        raise IapError("The database has no iapctl schema yet. Run `iapctl db upgrade`.")
    _refuse_newer(found)
    if found != REVISIONS[-1]:
        raise IapError(
            f"The database (schema {found}) is older than this iapctl (schema {REVISIONS[-1]}). "
            "Back it up, stop its workers, and run `iapctl db upgrade`."
        )


def upgrade(database: Database, target: str = "head") -> tuple[str | None, str | None]:
    """Migrate in one transaction, and return the revisions before and after."""
    from alembic import command
    from alembic.config import Config

    with database.transaction() as connection:
        lock_schema(connection)
        before = revision(connection)
        _refuse_newer(before)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, target)
        return before, revision(connection)


def _refuse_newer(found: str | None) -> None:
    if found is not None and found not in REVISIONS:
        raise IapError(
            f"The database (schema {found}) is newer than this iapctl (schema {REVISIONS[-1]}). "
            "Install a newer iapctl on this machine; the database needs no change."
        )
