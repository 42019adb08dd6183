"""Nothing that a client holds, for however long, keeps workers from getting or storing jobs.

Each test keeps a transaction open and has a worker act meanwhile. A worker that waited for that
transaction would raise `Busy`.
"""

import threading
from contextlib import closing, contextmanager

import pytest
from fastapi.testclient import TestClient

from benchmarks import standin
from orchestrator.dispatch import sequential
from orchestrator.errors import Busy, IapError, Unreachable
from orchestrator.selector.service import create_app
from orchestrator.services import planning, submitting
from orchestrator.spec import RunSpec
from orchestrator.store import demand, jobs, leases, locks, measuring, runs
from orchestrator.store.database import Caller, Database, driver_cursor, run
from orchestrator.store.outputs import store_outputs
from tests.harness import HandWorker, eventually
from workers.translation import to_output, to_request

LIVE = ("--strategy", "iap-ss", "--threshold", 1e9)  # It needs every prompt.


@contextmanager
def submission_in_progress(site, name, **options):
    plan = planning.plan_run(site.lab, RunSpec("demo", name=name, **options))
    with site.database.transaction() as connection:
        locks.lock_catalogue(connection, "submitting")
        submitting.create(connection, plan)
        yield


def counts(site, name):
    [found] = site.iapctl("status", name, "--format", "json").json["runs"]
    return found["state"], found["done"], found["failed"]


def test_results_heartbeats_and_leases_do_not_wait_for_the_scheduler(site):
    site.submit("--limit", 2, "--name", "mine")
    worker = HandWorker(site, capacity=36, model_id=1)
    first, second = worker.collect()
    jobs_held = worker.claim(first)
    site.submit("--name", "more")
    with site.database.transaction() as connection:
        query = "SELECT count(*) FROM ledger.hand_out(:worker, false, '5 s')"
        assert run(connection, query, worker=worker.id).scalar()
        worker.beat()
        assert len(worker.claim(second)) == 9
        assert worker.store(first, jobs_held, settle=False) == 9
        assert len(leases.renew(site.database, worker.id, [second.token], 60)) == 9
    demand.settle(site.database)
    assert counts(site, "mine") == ("running", 9, 0)


def test_jobs_that_end_during_a_submit_that_shares_them_count_for_it(site):
    site.submit("--limit", 2, "--name", "first", "--measures", "none")
    with submission_in_progress(site, "second", limit=3):
        site.work_off()
        assert counts(site, "first") == ("done", 18, 0)
    site.work_off()
    assert counts(site, "second") == ("done", 27, 0)
    lacking = "SELECT FROM results WHERE run = 'second' AND answer IS NOT NULL AND score IS NULL"
    assert site.sql(lacking) == []


def test_a_live_run_grows_during_a_submit(site):
    site.submit("--limit", 1, "--name", "live", *LIVE)
    with submission_in_progress(site, "other", max_new_tokens=7):
        site.work_off()
        assert sequential.advance_runs(site.database)
    assert site.value("SELECT items FROM runs WHERE run = 'live'") == 2


def test_a_live_run_that_needs_a_job_which_is_being_submitted_goes_on_afterwards(site):
    site.submit("--limit", 1, "--name", "live", *LIVE)
    site.work_off()
    with submission_in_progress(site, "other", limit=1):
        assert not sequential.advance_runs(site.database)
    assert sequential.advance_runs(site.database)
    assert site.sql("SELECT items, error FROM runs WHERE run = 'live'") == [(2, None)]


def test_shared_jobs_go_on_while_a_run_is_deleted(site):
    site.submit("--limit", 3, "--name", "doomed")
    worker = HandWorker(site)
    [message] = worker.collect()
    held = worker.claim(message)
    site.submit("--limit", 3, "--name", "kept")
    with site.database.transaction() as connection:
        locks.lock_catalogue(connection)
        runs.delete_run(connection, runs.get_run(connection, "doomed"))
        assert worker.store(message, held) == 9
        site.work_off()
        assert counts(site, "kept") == ("done", 27, 0)
    eventually(lambda: demand.settle(site.database) or not site.sql("SELECT FROM ledger.job_notes"))


def test_a_locked_run_is_served_and_catches_up_when_it_is_released(site):
    site.submit("--limit", 3, "--name", "mine", "--measures", "none")
    with site.database.transaction() as connection:
        measuring.add_to_run(connection, runs.get_locked(connection, "mine").id, {"flows": 1})
        site.work_off()
        assert site.value("SELECT count(*) FROM ledger.outputs") == 27
        assert counts(site, "mine") == ("queued", 0, 0)
    eventually(lambda: site.work_off() or counts(site, "mine") == ("done", 27, 0))
    assert site.sql("SELECT FROM results WHERE answer IS NOT NULL AND score IS NULL") == []


def test_a_job_that_is_retried_just_as_it_fails_is_not_lost(site):
    site.submit("--limit", 1, "--name", "mine")
    worker = HandWorker(site)
    [message] = worker.collect()
    worker.fail(message, worker.claim(message), "It broke.", settle=False)
    with site.database.transaction() as connection:
        assert jobs.requeue_failed(connection, runs.get_run(connection, "mine").id) == 9
        demand.settle(site.database)
    eventually(lambda: site.work_off() or counts(site, "mine") == ("done", 9, 0))


def test_a_worker_that_is_slow_to_deliver_holds_up_no_other(site):
    site.submit("--limit", 3, "--name", "mine")
    slow = HandWorker(site)
    [message] = slow.collect()
    made = {
        job.id: to_output(standin.invent(to_request(job, ""), standin.Behaviour()), "slow")
        for job in slow.claim(message)
    }
    with site.database.transaction() as connection:
        store_outputs(connection, made)
        site.work_off()
        assert counts(site, "mine") == ("running", 18, 0)
        site.iapctl("cancel", "mine")
        connection.rollback()
    assert site.sql("SELECT FROM ledger.batches") == []


def test_a_worker_that_froze_inside_a_copy_is_ended_by_the_one_that_takes_over(site, monkeypatch):
    monkeypatch.setattr(locks, "WORKER_FROZEN_SECONDS", 0)
    site.submit("--limit", 1, "--name", "mine")
    worker = HandWorker(site)
    [message] = worker.collect()
    held = worker.claim(message)
    made = to_output(standin.invent(to_request(held[0], ""), standin.Behaviour()), "frozen")

    class Frozen:
        def read(self, size):
            with site.database.transaction() as backup:  # It waits on its client too.
                run(backup, "SELECT 1")
                with pytest.raises(Busy):
                    worker.store(message, held)
            worker.store(message, held)
            return b""

    with pytest.raises(Unreachable), site.database.transaction() as connection:
        run(connection, f"SET LOCAL application_name = '{locks.DELIVERING}'")
        store_outputs(connection, {held[0].id: made})
        driver_cursor(connection).copy_expert("COPY ledger.flows FROM STDIN", Frozen())
    assert site.sql("SELECT environment, count(*) FROM results GROUP BY 1") == [("hand", 9)]


def test_a_job_that_an_import_has_locked_keeps_no_other_from_being_stored(site):
    site.submit("--limit", 1, "--name", "mine")
    worker = HandWorker(site)
    [message] = worker.collect()
    held = worker.claim(message)
    with site.database.transaction() as connection:
        run(connection, "SELECT FROM ledger.jobs WHERE id = :id FOR UPDATE", id=held[0].id)
        assert worker.store(message, held) == 8
    assert worker.store(message, held) == 1


def test_workers_that_ask_for_jobs_leave_a_large_operations_notes_to_others(site):
    site.submit("--name", "first", "--samples", 4, "--temperature", 1)
    with submission_in_progress(site, "second", samples=4, temperature=1):
        pass
    notes = "SELECT count(*) FROM ledger.job_notes"
    left = site.value(notes)
    assert HandWorker(site).collect() and site.value(notes) == left > 1
    demand.settle(site.database)
    assert site.value(notes) == 0


def test_a_live_run_waits_for_a_measure_of_an_earlier_prompt(site):
    site.submit("--limit", 1, "--name", "live", *LIVE)
    site.work_off()
    sequential.advance_runs(site.database)
    site.iapctl("measure", "live", "--measures", "answer-margin", "--detach")
    worker = HandWorker(site)
    [message] = worker.collect()
    measurement, second = worker.claim(message)
    assert measurement.kind == "measurement"
    for job in (second, measurement):
        worker.store(message, [job])
        sequential.advance_runs(site.database)
    prompts = "SELECT prompt_id FROM ledger.items JOIN ledger.jobs ON id = job_id ORDER BY position"
    assert site.sql(prompts) == [(1,), (2,), (3,)]


def test_an_analyst_can_take_no_lock_that_workers_or_submitters_need(site):
    url = site.iapctl("db", "analyst", "ada", "--new-password").out.strip()
    tables = site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'ledger'")
    with closing(Database(url)) as analyst:
        for statement in (locks.SCHEDULER, "SELECT FROM ledger.runs FOR SHARE"):
            with pytest.raises(IapError, match="Postgres refused"):
                analyst.call(statement)
        with analyst.snapshot() as connection:
            run(connection, "SELECT pg_advisory_xact_lock(0x1A9C7100 + generate_series(0, 2))")
            run(
                connection,
                f"LOCK {', '.join(f'ledger.{n}' for (n,) in tables)} IN ACCESS SHARE MODE",
            )
            for (table,) in tables:  # Preparing locks a table before any right is checked.
                run(connection, f"PREPARE {table} AS DELETE FROM ledger.{table}")
            site.submit("--limit", 1, "--name", "mine")
            site.work_off()
            site.iapctl("db", "analyst", "ada", "--remove")
    assert counts(site, "mine") == ("done", 9, 0)


def test_over_http_reads_go_on_and_writes_are_told_who_holds_the_catalogue(site, monkeypatch):
    monkeypatch.setattr(locks, "_PROMPT_SECONDS", 0.1)
    http = TestClient(create_app(site.lab), base_url="http://localhost")
    ask = {"url": "/api/ask?wait=0", "json": {"question": "What is 2 + 2?", "kind": "number"}}
    with submission_in_progress(site, "large"):
        refused = http.post(**ask)
        assert [http.get(path).status_code for path in ("/healthz", "/", "/api/runs")] == [200] * 3
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
    assert "locked by another process (first submitting, pid " in refused.json()["detail"]
    assert "has sent nothing for" in refused.json()["detail"]
    assert http.post(**ask).is_success


def test_a_command_says_whom_it_waits_for_and_ends_a_holder_that_stays_frozen(site, monkeypatch):
    monkeypatch.setattr(locks, "_PROMPT_SECONDS", 0.1)
    said = []

    def wait():
        waiter = Database(site.database_url, Caller("second", said.append))
        with closing(waiter), waiter.transaction() as connection:
            locks.lock_catalogue(connection)
            said.append("Got it.")

    with pytest.raises(Unreachable), submission_in_progress(site, "frozen"):
        (waiting := threading.Thread(target=wait)).start()
        eventually(lambda: said)
        monkeypatch.setattr(locks, "FROZEN_SECONDS", 0.2)
        waiting.join()
    assert "(first submitting, pid " in said[0] and said[1:] == ["Got it."]
    assert site.sql("SELECT FROM runs") == []


def test_the_scheduler_reads_no_more_with_thousands_of_runs_than_with_a_few(site):
    site.submit("--limit", 36, "--prompts", 1, "--name", "first")
    worker = HandWorker(site, capacity=4, model_id=1)
    copy = """
        WITH copies AS (
            INSERT INTO ledger.runs (name, owner, model_id, prompt_ids, settings, seed, instances)
            SELECT gen_random_uuid(), owner, model_id, prompt_ids, settings, seed, 1
            FROM ledger.runs, generate_series(1, :count) WHERE name = 'first' RETURNING id
        ), made AS (
            INSERT INTO ledger.jobs (id, key, kind, question_id, prompt_id, settings)
            SELECT 1000 + id, int4send(id), 'saliency', 1, 1, '{}' FROM copies RETURNING id
        )
        SELECT array_agg(id) FROM made
    """
    queue = "INSERT INTO ledger.backlog SELECT id - 1000, 0, id FROM unnest(:ids) AS id"
    read = """
        SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
        WHERE schemaname = 'ledger'
    """
    rows = []
    for count in (20, 3000):
        site.sql(queue, ids=site.value(copy, count=count))
        demand.settle(site.database)
        with closing(Database(site.database_url)) as fresh:
            query = f"SELECT ledger.hand_out(:worker, false, '5 s'); {read}"
            rows.append(fresh.call(query, worker=worker.id)[0][0])
        leases.release(site.database, leases.tokens_of(site.database, worker.id, claimed=False))
    assert 0 < rows[1] < 2 * rows[0]
