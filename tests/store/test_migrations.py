"""The schema that migrations produce, and databases of other revisions."""

import pytest
from sqlalchemy.exc import DBAPIError

from orchestrator.store import schema
from tests.store import declared, releases

RELEASED = sorted(path.stem for path in releases.FOLDER.glob("*.json"))


def test_migrations_produce_the_declared_schema(site):
    assert declared.describe(site.database) == declared.LISTING.read_text(encoding="utf-8"), (
        "If the change is meant, run `python -m tests.store.declared`."
    )


def test_the_listing_notices_every_kind_of_change(site):
    seen = {declared.describe(site.database)}
    for change in (
        "ALTER TABLE ledger.runs ALTER seed DROP NOT NULL",
        "ALTER TABLE ledger.runs ALTER priority SET DEFAULT 1",
        "ALTER TABLE ledger.outputs DROP CONSTRAINT finite",
        "ALTER TYPE ledger.run_state ADD VALUE 'lost'",
        "ALTER FUNCTION ledger.refuse_change STABLE",
        "DROP INDEX ledger.jobs_failed",
        "DROP TRIGGER immutable ON ledger.flows",
        "CREATE VIEW one AS SELECT 1 AS n",
        "CREATE OR REPLACE VIEW one AS SELECT 2 AS n",
    ):
        site.sql(change)
        listing = declared.describe(site.database)
        assert listing not in seen, change
        seen.add(listing)


def test_every_revision_but_the_one_in_progress_is_recorded():
    assert RELEASED
    assert RELEASED in (schema.REVISIONS, schema.REVISIONS[:-1])


@pytest.mark.parametrize("revision", RELEASED)
def test_a_released_migration_never_changes(blank, revision):
    schema.upgrade(blank, revision)
    assert releases.fingerprint(blank) == releases.recorded(revision)["schema"], (
        "Users' databases would not get this change. Put it in a new migration."
    )


@pytest.mark.parametrize("revision", RELEASED)
def test_a_released_database_is_upgraded_read_and_used(
    site, blank, revision, next_release, monkeypatch
):
    releases.revive(blank, revision)
    next_release("ALTER TABLE ledger.runs ADD note text")  # The newest has a step to take too.
    monkeypatch.setenv("IAP_DATABASE_URL", blank.url)
    monkeypatch.setattr(site, "database", blank)
    assert f"from {revision} to 9999" in site.iapctl("db", "upgrade").err

    record = releases.recorded(revision)
    now = releases.contents(blank, "r") | releases.contents(blank, "v")
    views = {name: rows for name, rows in record["views"].items() if name.startswith("public.")}
    for name, rows in (record["tables"] | views).items():
        columns = rows[0] if rows else ()
        kept = releases.in_order({column: row[column] for column in columns} for row in now[name])
        assert kept == rows, name
    assert site.iapctl("report", "finished", "--format", "json").json["questions"] == 2

    reuse = releases.submit(blank, "later", questions=4).reuse
    assert (reuse.stored, reuse.failed, reuse.queued, reuse.new) == (3, 1, 2, 2)
    site.work_off()
    runs = site.iapctl("status", "--format", "json").json["runs"]
    done = {run["name"]: run["done"] for run in runs if run["state"] == "done"}
    if revision >= "0002":
        (row,) = site.iapctl("report", "searched", "--format", "json").json["strategies"]
        assert (row["name"], row["search"]["jobs"], done.pop("searched")) == ("opro", 5, 2)
    assert done == {
        "finished": 18,
        "midway": 6,
        "shared": 2,
        "later": 8,
    }


def test_an_empty_database_asks_for_an_upgrade(site, blank, monkeypatch):
    monkeypatch.setenv("IAP_DATABASE_URL", blank.url)
    assert "no iapctl schema yet. Run `iapctl db upgrade`" in site.iapctl("status", code=1).err
    assert "Created schema" in site.iapctl("db", "upgrade").err
    assert "up to date" in site.iapctl("db", "upgrade").err
    site.iapctl("status")


def test_an_older_database_asks_for_an_upgrade(site, next_release):
    next_release("SELECT 1")
    message = site.iapctl("status", code=1).err
    assert "is older than this iapctl" in message and "`iapctl db upgrade`" in message


@pytest.mark.parametrize("command", ["status", "db upgrade", "doctor"])
def test_a_newer_database_asks_for_newer_code(site, command):
    site.sql("UPDATE alembic_version SET version_num = '9999'")
    ran = site.iapctl(*command.split(), code=1)
    assert "Install a newer iapctl" in ran.out + ran.err


def test_a_migration_that_fails_changes_nothing(site, next_release):
    before = declared.describe(site.database)
    next_release("DROP INDEX ledger.jobs_failed; SELECT 1 / 0")
    with pytest.raises(DBAPIError, match="division by zero"):
        schema.upgrade(site.database)
    assert declared.describe(site.database) == before
