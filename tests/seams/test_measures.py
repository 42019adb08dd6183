"""Measures in the ledger: taken with a rationale, added later, shared, retried and exported."""

import numpy as np
import pytest
from sqlalchemy.exc import DBAPIError

from orchestrator.measures import MEASURES, Measure
from orchestrator.store import grids, runs
from tests.harness import HandWorker
from workers.translation import objection

OUTPUTS = "SELECT job_id, output, answer, answer_logprob, generated_tokens FROM results"


def status(site, run):
    return site.iapctl("status", run, "--format", "json").json["runs"][0]


def wrong_steps(site, run):
    """Answered jobs whose measure `step` is missing, or is not their answer step."""
    query = """
        SELECT count(*) FROM results r
        LEFT JOIN measures m ON (m.run, m.job_id, m.name) = (r.run, r.job_id, 'step')
        WHERE r.run = :run AND m.value IS DISTINCT FROM r.answer_step
    """
    return site.value(query, run=run)


def test_measures_are_taken_with_the_rationale_and_are_no_part_of_a_job(site, measures):
    site.submit("--limit", 5, "--name", "all", "--measures", "flows,step,corners")
    assert site.submit("--limit", 5, "--name", "none", "--measures", "none")["new"] == 0
    site.iapctl("pause", "none")
    site.work_off()
    assert site.value("SELECT count(*) FROM ledger.jobs") == 45 and not wrong_steps(site, "all")
    assert not site.sql("SELECT FROM measures WHERE run = 'none'")

    with site.database.snapshot() as connection:
        run = runs.get_run(connection, "all")
        assert set(grids.load_grid(connection, run).grid.measures) == {"step"}
        graded = grids.load_grid(connection, run, ["corners", "head_flows"])
    grid, job = graded.grid.only([3, 1]), int(graded.job_ids[0, 2])
    tokens = site.value("SELECT token_ids FROM results WHERE job_id = :job", job=job)
    assert grid.measure("corners")[0, 0].tolist() == [tokens[:3], tokens[-3:]]
    assert (np.isnan(grid.measure("step")) == ~grid.answered).all()
    query = "SELECT shape, elements FROM measures WHERE job_id = :job AND name = 'flows'"
    ((shape, elements),) = site.sql(query, job=job)
    assert (np.float32(elements).reshape(shape) == graded.grid.head_flows[0, 2]).all()


def test_stored_jobs_gain_flows_and_keep_all_that_they_had(site):
    site.submit("--limit", 12, "--name", "bare", "--measures", "none")
    site.work_off()
    before, seconds = site.sql(OUTPUTS), site.value("SELECT sum(seconds) FROM results")
    assert "iap-mv needs flows" in site.iapctl("report", "bare").out

    site.iapctl("measure", "bare", "--measures", "flows", "--detach")
    answered = sum(row.answer is not None for row in before)
    assert status(site, "bare")["queued"] == answered
    assert site.value("SELECT done FROM runs") == 108 - answered
    assert site.iapctl("report", "bare", "--format", "json").json["complete"] == 0
    site.work_off()

    assert sorted(site.sql(OUTPUTS)) == sorted(before)
    assert site.value("SELECT count(score) + count(top_tokens) FROM results") == 2 * answered
    generating = site.value("SELECT sum(seconds - saliency_seconds) FROM results")
    assert generating == pytest.approx(seconds, rel=1e-4)
    assert site.value("SELECT count(*) FROM ledger.jobs") == 108
    assert site.submit("--limit", 12, "--name", "usual")["new"] == 0
    assert status(site, "usual")["state"] == "done"
    for change in (
        "outputs SET odds_qp = 1",
        "outputs SET answer = answer",
        "texts SET top_tokens = NULL",
    ):
        with pytest.raises(DBAPIError, match="never change"):
            site.sql(f"UPDATE ledger.{change} WHERE job_id IN (SELECT job_id FROM layer_flows)")


def test_a_job_that_is_under_way_for_another_run_is_measured_afterwards(site, measures):
    site.submit("--limit", 1, "--name", "first")
    worker = HandWorker(site, capacity=100)
    held = [(message, worker.claim(message)) for message in worker.collect()]
    site.submit("--limit", 1, "--name", "second", "--measures", "flows,step")
    for message, jobs in held:
        worker.store(message, jobs)
    worker.leave()
    assert (status(site, "first")["state"], status(site, "second")["state"]) == ("done", "queued")
    site.iapctl("measure", "second", "--measures", "corners", "--detach")
    site.work_off()
    assert status(site, "second")["done"] == 9 and not wrong_steps(site, "second")
    counts = site.sql("SELECT count(*) FROM measures WHERE run = 'second' GROUP BY name")
    assert counts == [(site.value("SELECT count(answer) FROM results WHERE run = 'second'"),)] * 3


def test_a_failed_measurement_fails_its_own_run_until_it_is_retried(site, measures):
    for name in ("mine", "theirs"):
        site.submit("--limit", 1, "--name", name)
    site.work_off()
    site.iapctl("measure", "mine", "--measures", "step", "--detach")
    worker = HandWorker(site, capacity=100)
    (message,) = worker.collect()
    bad, *others = worker.claim(message)
    worker.store(message, others)
    worker.fail(message, [bad], "It overflowed.")
    worker.leave()

    assert (status(site, "mine")["failed"], status(site, "theirs")["state"]) == (1, "done")
    assert site.sql("SELECT run, error FROM failures") == [("mine", "It overflowed.")]
    assert "Nothing to prune" in site.iapctl("prune", "--yes").err
    instance = site.value("SELECT instance_id FROM failures")
    assert "(It overflowed.)" in site.iapctl("show", "mine", instance).out
    site.iapctl("retry", "mine")
    site.work_off()
    assert status(site, "mine")["done"] == 9 and not wrong_steps(site, "mine")


@pytest.mark.parametrize("text", [(), ("--no-text",)])
def test_measures_travel_in_an_export(site, measures, servers, tmp_path, monkeypatch, text):
    site.submit("--limit", 4, "--name", "run", "--measures", "flows,step,corners")
    site.work_off()
    query = "SELECT instance_id, prompt_id, name, version, shape, elements, seconds FROM measures"
    query += " ORDER BY 1, 2, 3"
    before = site.iapctl("sql", query, "--format", "json").json
    site.iapctl("export", "run", "--out", tmp_path / "out", *text)

    monkeypatch.setenv("IAP_DATABASE_URL", servers.new_database())
    for one in measures:  # Reading a measure takes none of its code.
        del MEASURES[one.name]
    said = site.iapctl("import", tmp_path / "out").err
    assert "--measures=" in said and "corners" in said
    assert site.iapctl("sql", query, "--format", "json").json == before
    assert status(site, "run")["state"] == "done"
    if text:
        assert (
            "no tokens to measure"
            in site.iapctl("measure", "run", "--measures", "flows", code=1).err
        )


def test_a_new_version_of_a_measure_changes_no_stored_run(site, measures):
    site.submit("--limit", 1, "--name", "old", "--measures", "step")
    worker = HandWorker(site)
    message = worker.collect()[0]
    job, *_ = worker.claim(message)
    worker.leave()
    site.work_off()
    measures[0].version, measures[0].take = 2, lambda self, reading: -1

    assert "needs version 1 of the measure step" in objection(job)
    assert "another version" in site.iapctl("measure", "old", "--measures", "step", code=1).err
    assert site.submit("--limit", 1, "--name", "new", "--measures", "step")["stored"] == 9
    site.work_off()
    assert not wrong_steps(site, "old")
    assert site.sql("SELECT DISTINCT version, value FROM measures WHERE run = 'new'") == [(2, -1)]


@pytest.mark.parametrize("wanted", ["flow", "none,flows", ""])
def test_an_unknown_measure_is_refused_before_anything_is_stored(site, wanted):
    ran = site.iapctl("submit", "--task", "demo", "--measures", wanted, code=1)
    assert "There is no measure" in ran.err and not site.sql("SELECT FROM runs")


def test_two_measures_cannot_share_a_name():
    with pytest.raises(TypeError, match="already a measure named 'flows'"):
        type("Again", (Measure,), {"name": "flows"})


def test_an_export_with_pooled_heads_leaves_out_large_measures_alone(site, measures, tmp_path):
    class Wide(Measure):
        name, shape = "wide", ("unit",)

        def take(self, reading):
            return np.ones(1001)

    site.submit("--name", "run", "--limit", 2, "--measures", "flows,corners,wide")
    site.work_off()
    site.iapctl("export", "run", "--out", tmp_path / "small", "--no-text", "--pool-heads")
    site.iapctl("import", tmp_path / "small", "--name", "copy")
    kept = "SELECT DISTINCT name FROM measures WHERE run = 'copy' ORDER BY 1"
    assert [name for (name,) in site.sql(kept)] == ["corners", "flows"]
    assert site.value("SELECT count(*) FROM results WHERE run = 'copy'") == 18
