"""Pruning beside submitters and workers."""

from concurrent.futures import ThreadPoolExecutor

from orchestrator.store import jobs, pruning, runs
from orchestrator.store.locks import lock_catalogue
from tests.harness import HandWorker, eventually


def unused(site):
    with site.database.snapshot() as connection:
        return pruning.find_unused(connection)


def test_only_what_was_shown_and_is_still_unused_goes(site):
    site.submit("--limit", 2, "--name", "shown")
    site.submit("--limit", 1, "--name", "unshown", "--max-new-tokens", 9)
    site.work_off()
    site.iapctl("delete", "shown")
    shown = unused(site)
    site.iapctl("delete", "unshown")
    assert site.submit("--limit", 1)["stored"] == 9
    assert pruning.prune(site.database, shown) == 9
    assert site.value("SELECT count(*) FROM results") == 9
    assert [group.results for group in unused(site)] == [9]


def test_pruning_waits_for_a_submitter_that_is_reusing_a_result(site):
    site.submit("--limit", 1, "--name", "old")
    site.submit("--limit", 1, "--name", "new", "--prompts", 1)
    site.work_off()
    site.iapctl("delete", "old")
    shown = unused(site)
    reused = (
        "SELECT question_id, prompt_id, encode(key, 'hex') FROM ledger.jobs WHERE prompt_id = 2"
    )
    item = jobs.NewItem(1, 1, *site.sql(reused)[0])
    with ThreadPoolExecutor() as pool:
        with site.database.transaction() as connection:
            lock_catalogue(connection)
            jobs.add_items(connection, runs.get_run(connection, "new").id, "saliency", {}, [item])
            removed = pool.submit(pruning.prune, site.database, shown)
            eventually(lambda: site.sql("SELECT FROM pg_locks WHERE NOT granted"))
        assert removed.result() == 7
    assert site.value("SELECT count(*) FROM results") == 2


def test_a_worker_that_holds_pruned_jobs_stores_nothing_and_goes_on(site):
    site.submit("--limit", 1, "--name", "doomed")
    worker = HandWorker(site, capacity=100)
    message = worker.collect()[0]
    held = worker.claim(message)
    site.iapctl("delete", "doomed")
    assert pruning.prune(site.database, unused(site)) == 9
    site.submit("--limit", 1)
    assert worker.store(message, held) == 0
    message = worker.collect()[0]
    assert worker.store(message, worker.claim(message)) == 9


def test_a_job_stays_while_a_run_maps_its_tokens(site):
    site.submit("--limit", 1, "--name", "old", "--prompts", "1,2")
    site.submit("--limit", 1, "--name", "map", "--prompts", 3)
    site.work_off()
    mapped = site.value("SELECT job_id FROM results WHERE prompt_id = 1")
    with site.database.transaction() as connection:
        item = jobs.NewItem(1, 1, 1, 1, "00")
        jobs.add_items(
            connection, runs.get_run(connection, "map").id, "token_map", {"of": mapped}, [item]
        )
    site.iapctl("delete", "old")
    assert pruning.prune(site.database, unused(site)) == 1
    assert site.sql("SELECT FROM ledger.outputs WHERE job_id = :job", job=mapped)


def test_a_job_that_has_delivered_its_token_map_is_not_shown_as_a_result(site):
    site.submit("--limit", 1)
    site.work_off()
    site.sql("""
        INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, settings, state)
        VALUES ('map', 'token_map', 1, 1, '{"of": 1}', 'done')
    """)
    assert unused(site) == []
