"""Backing up and restoring the whole database, with Postgres's own programs."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.store import libpq, schema
from orchestrator.store.database import Database, run
from orchestrator.store.locks import lock_catalogue, lock_schema

Finder = Callable[[str], Path]  # from a program's name to the program

_OWN_SCHEMAS = "nspname !~ '^pg_' AND nspname <> 'information_schema'"
_BEFORE = f"""
BEGIN;
SET client_min_messages = error;
DO $$
DECLARE doomed name;
BEGIN
    FOR doomed IN SELECT nspname FROM pg_namespace WHERE {_OWN_SCHEMAS} LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', doomed);
    END LOOP;
END $$;
CREATE SCHEMA public AUTHORIZATION pg_database_owner;
GRANT USAGE ON SCHEMA public TO PUBLIC;
"""
# The backup's workers are gone, through no fault of the jobs that they held.
_AFTER = """
UPDATE ledger.workers SET alive_until = least(alive_until, now());
UPDATE ledger.batches SET claimed = false, lease_until = now();
ANALYZE;
COMMIT;
"""


def back_up(database: Database, path: Path, find: Finder, replace: bool = False) -> None:
    """One moment of the database, whatever workers do meanwhile. `path` appears only when whole."""
    if path.exists() and not (replace and path.is_file()):
        raise IapError(f"{path} exists. Name a new file, or add --replace to write over a file.")
    with database.snapshot() as connection:
        if schema.revision(connection) is None:
            raise IapError("The database has no iapctl schema, so there is nothing to back up.")
    target, environment = _connection(database)
    command = [str(find("pg_dump")), *target, "--format=custom"]
    try:
        with tempfile.TemporaryDirectory(prefix=".iapctl-", dir=path.parent) as folder:
            draft = Path(folder) / "backup"
            draft.touch(0o600)
            ran = subprocess.run(
                [*command, f"--file={draft}"], env=environment, capture_output=True
            )
            if ran.returncode:
                raise IapError(f"No backup was made. {_quoted(ran.stderr)}")
            draft.replace(path)
    except OSError as error:
        raise IapError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that you can write to."
        ) from error


def restore(database: Database, path: Path, find: Finder, replace: bool = False) -> None:
    """Make the database what it was at the backup, in one transaction."""
    unpack = [str(find("pg_restore")), "--no-owner", "--no-privileges", "--no-tablespaces"]
    unpack += ["--file=-", str(path.absolute())]
    _check_backup(unpack, path)
    target, environment = _connection(database)
    load = [str(find("psql")), *target, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    with database.transaction() as guard:
        lock_schema(guard)
        run(guard, "SET LOCAL idle_in_transaction_session_timeout = 0")
        # In another transaction: the guard's would keep the tables that it read from being dropped.
        with database.transaction() as connection:
            _check_target(connection, replace)
        _pipe(unpack, load, environment, path)


def _check_backup(unpack: list[str], path: Path) -> None:
    ran = subprocess.run([*unpack, "--data-only", "--table=alembic_version"], capture_output=True)
    if ran.returncode:
        raise IapError(f"Cannot read {path} as a backup. {_quoted(ran.stderr)}")
    _, found, rows = ran.stdout.decode(errors="replace").partition("FROM stdin;\n")
    revision = rows.partition("\n")[0]
    if not found:
        raise IapError(f"{path} is not a backup of iapctl's. Name one from `iapctl db backup`.")
    if revision not in schema.REVISIONS:
        raise IapError(
            f"{path} has schema {revision}, which this iapctl does not know. "
            "Restore it with the release that made it, or a newer one."
        )


def _check_target(connection: Connection, replace: bool) -> None:
    revision = schema.revision(connection)
    if revision == schema.REVISIONS[-1]:
        lock_catalogue(connection, "restoring")  # A run that is being submitted is data too.
    # A loaded model is known by its id, which the backup may give to another.
    loaded = "SELECT host FROM ledger.workers WHERE alive_until > now() AND model_id IS NOT NULL"
    if revision and (host := run(connection, loaded).scalar()):
        raise IapError(
            f"A worker on {host} is using this database. Stop every worker (`iapctl down` stops "
            "the private one), and restore again."
        )
    if not replace and (table := _table_with_data(connection)):
        raise IapError(
            f"The database already holds data, in {table} for one. Restore into an empty database, "
            "or add --replace to lose everything in this one."
        )


def _table_with_data(connection: Connection) -> str | None:
    """A lab that was only just set up has none."""
    from_the_start = {
        "public.alembic_version": "true",
        "ledger.workers": "true",
        "ledger.catalogue_lock": "true",
        "ledger.scheduler_lock": "true",
        "ledger.prompts": "id <= 100",  # Users' prompts start at 101.
    }
    tables = run(
        connection,
        f"""
        SELECT quote_ident(nspname) || '.' || quote_ident(relname)
        FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind = 'r' AND {_OWN_SCHEMAS} ORDER BY relname <> 'runs', relname
        """,
    )
    for table in tables.scalars().all():
        query = f"SELECT FROM {table} WHERE NOT ({from_the_start.get(table, 'false')}) LIMIT 1"
        if run(connection, query.replace(":", r"\:")).first() is not None:
            return str(table)
    return None


def _pipe(unpack: list[str], load: list[str], environment: dict[str, str], path: Path) -> None:
    """pg_restore alone cannot clear a database first. Unless it ends well, psql gets no COMMIT."""
    with tempfile.TemporaryFile() as errors:
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(
                load,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                bufsize=0,
            ) as psql,
        ):
            assert psql.stdin
            psql.stdin.write(_BEFORE.encode())
            unpacked = subprocess.run(unpack, stdout=psql.stdin, stderr=errors).returncode == 0
            if unpacked:
                psql.stdin.write(_AFTER.encode())
        if psql.returncode or not unpacked:
            errors.seek(0)
            raise IapError(
                f"Could not restore {path}; the database is as it was. {_quoted(errors.read())}"
            )


def _connection(database: Database) -> tuple[list[str], dict[str, str]]:
    """Arguments and an environment. Other users can read the first, and not the second."""
    options, password = libpq.connection_string(database.url)
    if "sslpassword=" in options:
        raise IapError(
            "The sslpassword in IAP_DATABASE_URL would show on a command line. Move it to a "
            "Postgres service file, and name that with ?service=NAME."
        )
    environment = dict(os.environ) | ({"PGPASSWORD": password} if password else {})
    return [f"--dbname={options}", "--no-password"], environment


def _quoted(stderr: bytes) -> str:
    return " ".join(stderr.decode(errors="replace").splitlines()[:3])[:600]
