"""A populated database of each released revision, kept as JSON in the folder `released`.

`python -m tests.store.releases` records the newest revision. Run it as that revision is released,
and never again: the file stands for the databases that users have.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.generated import fill, scratch_lab
from orchestrator.baselines.opro import Opro
from orchestrator.models import METHOD_VERSION, Model
from orchestrator.services import calibrating, managing, selecting, submitting
from orchestrator.services.baseline import adopting, searching, stepping
from orchestrator.services.baseline.planning import BaselinePlan
from orchestrator.services.own_prompts import save_set
from orchestrator.services.planning import Plan
from orchestrator.store import catalogue, own_tasks, pruning, runs, schema, token_maps
from orchestrator.store.database import run
from orchestrator.tasks.instances import Instance, question_code, versioned_split
from tests.harness import HandWorker, Site
from tests.store.declared import describe

FOLDER = Path(__file__).with_name("released")
_QUESTIONS = [
    Instance("sum", "Zoë has 3 € and finds 4 more. How many now?", "number", (), "7", None),
    Instance("open", "Is 'it' a word?", "yesno", (), None, "grammar"),
    Instance("city", "Which city is called the Eternal?", "text", (), "rome", None),
    Instance("last", "What is half of 9?", "number", (), "4.5", None),
]


def submit(database, name, questions):
    with database.snapshot() as connection:
        prompts = catalogue.list_prompts(connection)[:2]
    split = versioned_split("kept", "test", _QUESTIONS)
    model = Model("kept/model", "a-commit", "float32", METHOD_VERSION)
    chosen = _QUESTIONS[:questions]
    plan = Plan(
        name, "ada", 0, 0, split, chosen, prompts, model, {"layout": "reply", "max_new_tokens": 64}
    )
    return submitting.submit(database, plan)


def add_calibration(database):
    """For the model of the run "finished". Its own run is removed, to keep the record small."""
    pilot = fill(database, "finished", questions=10, layers=2, heads=2)
    lab = SimpleNamespace(database=database, settings=SimpleNamespace(user="ada"))
    calibrating.calibrate(lab, pilot.name, "kept")
    with database.transaction() as connection:
        runs.delete_run(connection, pilot)
        unused = pruning.find_unused(connection)
    pruning.prune(database, unused)


def add_baseline(database):
    """A finished search of one step, "searched", whose best prompts have been adopted."""
    split = versioned_split("drills", "all", _QUESTIONS)
    training = replace(split, instances=split.instances[:1])
    model = Model("kept/other", "another-commit", "float32", METHOD_VERSION)
    generation = {"layout": "reply", "max_new_tokens": 64}
    run = Plan("searched", "ada", 0, 0, split, _QUESTIONS[2:], (), model, generation)
    plan = BaselinePlan(
        *(
            Opro(steps=1, proposals=2),
            replace(run, job_kind="reasoning", measures={}),
            split,
            training,
        ),
        *(model, "reply", None, 0, [question_code(_QUESTIONS[0])], False),
    )
    searching.start(database, plan)
    for _ in range(4):
        Site.work_off(SimpleNamespace(database=database))
        stepping.step(database, "searched")
    adopting.adopt(database, "searched", 3, "opro")


def populate(database):
    """Runs that are done, paused and midway, with jobs that are shared, failed and held, and a
    calibration, a selection, an own task, a prompt set, a token map and a baseline."""
    add_calibration(database)
    add_baseline(database)
    fill(database, "finished", questions=2, layers=2, heads=2)
    selecting.select(database, "finished", "iap-ss", "kept")
    save_set(database, "pair", "2,1")
    with database.transaction() as connection:
        job = run(connection, "SELECT min(job_id) FROM results WHERE score > 0").scalar_one()
        saliency = np.tri(3, dtype=np.float32)
        token_maps.store_map(
            connection, token_maps.StoredMap(job, ["Which", " way", "?"], saliency)
        )
        split = versioned_split("kept", "test", _QUESTIONS)
        own_tasks.add_version(connection, 1, [split], "test", "kept.csv", "ada")
        own_tasks.make_current(connection, "kept", 1)
    submit(database, "midway", questions=3)
    worker = HandWorker(SimpleNamespace(database=database), capacity=100)
    held = [(message, job) for message in worker.collect() for job in worker.claim(message)]
    for message, job in held[:3]:
        worker.store(message, [job])
    message, job = held[3]
    worker.fail(message, [job], "It is too long.")
    with database.transaction() as connection:
        # The worker has died with the rest.
        run(connection, "UPDATE ledger.workers SET alive_until = now(), missed_at = '2026-01-01'")
        run(connection, "UPDATE ledger.batches SET lease_until = now()")
        run(connection, "INSERT INTO ledger.prompts (text) VALUES ('Take a breath.')")
    submit(database, "shared", questions=1)
    managing.set_state(database, "shared", "paused")


def contents(database, kind):
    """The rows of every table (`kind` r) or view (v)."""
    query = """
        SELECT relnamespace::regnamespace || '.' || relname FROM pg_class
        WHERE relkind = :kind AND relnamespace::regnamespace::text IN ('ledger', 'public')
          AND relname <> 'alembic_version' ORDER BY 1
    """
    with database.snapshot() as connection:
        run(connection, "SET LOCAL timezone = 'UTC'")
        return {
            name: in_order(run(connection, f"SELECT to_json(r.*) FROM {name} r").scalars())
            for name in run(connection, query, kind=kind).scalars().all()
        }


def in_order(rows):
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


def fingerprint(database):
    return hashlib.sha256(describe(database).encode()).hexdigest()


def recorded(revision):
    return json.loads((FOLDER / f"{revision}.json").read_text(encoding="utf-8"))


def revive(database, revision):
    """Make an empty database the recorded one."""
    schema.upgrade(database, revision)
    with database.transaction() as connection:
        run(connection, "SET LOCAL session_replication_role = replica")  # Any order will do.
        for table, rows in recorded(revision)["tables"].items():
            run(
                connection,
                f"DELETE FROM {table}; INSERT INTO {table} OVERRIDING SYSTEM VALUE "
                f"SELECT * FROM json_populate_recordset(NULL::{table}, :rows)",
                rows=json.dumps(rows),
            )
        for sequence, value in recorded(revision)["sequences"].items():
            run(connection, "SELECT setval(:sequence, :value)", sequence=sequence, value=value)


def record(database):
    populate(database)
    with database.snapshot() as connection:
        query = "SELECT schemaname || '.' || sequencename, last_value FROM pg_sequences"
        sequences = {name: value for name, value in run(connection, query) if value}
    found = {
        "schema": fingerprint(database),
        "sequences": sequences,
        "tables": contents(database, "r"),
        "views": contents(database, "v"),
    }
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{schema.REVISIONS[-1]}.json").write_text(json.dumps(found) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with scratch_lab() as lab:
        record(lab.database)
