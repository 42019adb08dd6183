"""Analysts' roles, which read all of the lab's database and change none of it."""

import re
import secrets

from psycopg2.extensions import encrypt_password
from sqlalchemy import Connection

from orchestrator.errors import IapError, NotFound
from orchestrator.store.database import run
from orchestrator.store.locks import lock_catalogue

_NAME = re.compile(r"(?!pg_|public$|none$)[a-z_][a-z0-9_]{0,62}")
# Postgres has only so many connections, and an open transaction keeps it from clearing out the
# queue's old rows. An analyst's stray notebooks must not starve the workers in either way.
_MOST_CONNECTIONS, _LONGEST_IDLE = 10, "10min"
_MARK = "An iapctl analyst: reads only."


def admit(connection: Connection, name: str, new_password: bool = False) -> str | None:
    """Create the role or renew its rights. Returns its password, if it was given a new one."""
    is_new = not _exists(connection, name)
    if is_new:
        run(connection, f"""CREATE ROLE "{name}" LOGIN; COMMENT ON ROLE "{name}" IS '{_MARK}'""")
    database, owner = _database_and_owner(connection)
    # Default privileges that name no schema reach later migrations, and outlast a restore.
    run(
        connection,
        f"""
        ALTER ROLE "{name}" CONNECTION LIMIT {_MOST_CONNECTIONS};
        ALTER ROLE "{name}" SET idle_in_transaction_session_timeout = '{_LONGEST_IDLE}';
        REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        GRANT CONNECT ON DATABASE {database} TO "{name}";
        GRANT USAGE ON SCHEMA ledger, public TO "{name}";
        GRANT SELECT ON ALL TABLES IN SCHEMA ledger, public TO "{name}";
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT USAGE ON SCHEMAS TO "{name}";
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT SELECT ON TABLES TO "{name}"
        """,
    )
    if not (is_new or new_password):
        return None
    password = secrets.token_urlsafe(24)
    # Hashed here, so that the server's log cannot hold it.
    hashed = encrypt_password(
        password, name, connection.connection.dbapi_connection, "scram-sha-256"
    )
    run(connection, f'ALTER ROLE "{name}" PASSWORD :hashed', hashed=hashed)
    return password


def dismiss(connection: Connection, name: str) -> None:
    if not _exists(connection, name):
        raise NotFound(f"There is no analyst named {name!r}, so nothing was removed.")
    database, owner = _database_and_owner(connection)
    run(
        connection,
        f"""
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} REVOKE ALL ON TABLES FROM "{name}";
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} REVOKE ALL ON SCHEMAS FROM "{name}";
        REVOKE ALL ON ALL TABLES IN SCHEMA ledger, public FROM "{name}";
        REVOKE ALL ON SCHEMA ledger, public FROM "{name}";
        REVOKE ALL ON DATABASE {database} FROM "{name}"
        """,
    )
    # A role belongs to the whole server, and may be an analyst of another of its databases.
    query = """
        SELECT FROM pg_shdepend
        WHERE refclassid = 'pg_authid'::regclass AND refobjid = CAST(:name AS regrole)
    """
    if run(connection, query, name=f'"{name}"').first() is None:
        run(connection, f'DROP ROLE "{name}"')


def _exists(connection: Connection, name: str) -> bool:
    """Refuses a role that is not an analyst's, whose password is not ours to change."""
    if not _NAME.fullmatch(name):
        raise IapError(
            f"{name!r} cannot name a role. Use up to 63 lower-case letters, digits and _, starting "
            "with a letter. Postgres keeps public, none and pg_… for itself."
        )
    lock_catalogue(connection, "changing a role")
    query = "SELECT shobj_description(oid, 'pg_authid') AS mark FROM pg_roles WHERE rolname = :name"
    role = run(connection, query, name=name).one_or_none()
    if role and role.mark != _MARK:
        raise IapError(
            f"Postgres has a role named {name!r} that is not an iapctl analyst, and may be able to "
            "write. Choose another name."
        )
    return role is not None


def _database_and_owner(connection: Connection) -> tuple[str, str]:
    """Quoted for `run`, which would take a colon for a parameter."""
    query = """
        SELECT quote_ident(current_database()), nspowner::regrole::text
        FROM pg_namespace WHERE nspname = 'ledger'
    """
    database, owner = (name.replace(":", r"\:") for name in run(connection, query).one())
    return database, owner
