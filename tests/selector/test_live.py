from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import standin
from orchestrator.dispatch import sequential
from orchestrator.selection.calibration import Calibration, Fitted
from orchestrator.selection.scoring import Score
from orchestrator.selection.strategies.iap import Substitution
from orchestrator.store import calibrations, runs
from tests.harness import HandWorker

NEVER = ("--strategy", "iap-ss", "--threshold", 1)  # no score passes


def choices(iap, *arguments, **options):
    return iap.select(*arguments, **options).choices


@pytest.mark.parametrize("strategy", ["iap-ss", "iap-ss-tuned", "learned-ss"])
def test_a_live_run_runs_and_chooses_what_a_replay_would(site, iap, calibrated, drain, strategy):
    fresh = ("--max-new-tokens", 9, "--limit", 15)
    site.submit("--name", "live", *fresh, "--strategy", strategy, "--calibration", "c")
    drain()
    assert iap.status("live").state == "done"
    jobs = site.value("SELECT count(*) FROM ledger.outputs") - 36 * 9

    site.submit("--name", "full", *fresh)
    site.work_off()
    replay = choices(iap, "full", strategy, calibration="c")
    assert choices(iap, "live") == replay
    assert jobs == sum(len(one.ran) for one in replay) < 15 * 9


def test_stored_jobs_settle_a_live_run_with_no_worker(site, iap):
    site.submit("--name", "full")
    site.work_off()
    by_hand = ("--strategy", "iap-ss", "--threshold", 2e-5)
    report = site.iapctl("submit", "--task", "demo", *by_hand, "--format", "json").json
    replay = site.iapctl("select", "full", *by_hand, "--format", "json").json
    assert (report["live"], report["finished"], report["questions"]) == ("iap-ss", True, 36)
    assert replay["result"] in report["strategies"]
    assert 1 < replay["result"]["prompts"] < 9
    assert site.iapctl("report", "demo-1").out.startswith("Live iap-ss was right on")

    first = replay["choices"][0]
    shown = site.iapctl("show", "demo-1", first["instance_id"], "--format", "json").json
    assert (shown["choice"], [one["prompt_id"] for one in shown["prompts"]]) == (
        first,
        first["ran"],
    )
    for command in (
        ("calibrate", "demo-1", "--name", "c"),
        ("compare", "full", "demo-1"),
        ("select", "demo-1", "--strategy", "vote"),
    ):
        assert "is live" in site.iapctl(*command, code=1).err


def test_a_failed_job_holds_up_its_question_alone_until_it_is_retried(site, iap, drain):
    site.submit("--name", "live", "--limit", 3, "--prompts", "1-3", *NEVER)
    worker = HandWorker(site)
    message, *others = worker.collect()
    (job,) = worker.claim(message)
    worker.fail(message, [job], "It broke.")
    for other in others:
        worker.store(other, worker.claim(other))
    worker.leave()
    drain()
    status = iap.status("live")
    assert (status.state, status.items, status.failed) == ("failed", 7, 1)
    assert (iap.report("live").finished, iap.report("live").complete) == (False, 2)

    site.iapctl("retry", "live")
    site.work_off()
    assert iap.status("live").moving  # Nothing is queued, and yet it is not done.
    drain()
    assert (iap.status("live").state, iap.status("live").items) == ("done", 9)
    assert [one.ran for one in choices(iap, "live")] == [[1, 2, 3]] * 3


def test_jobs_without_answers_do_not_stop_a_rule_that_reads_heads(site, iap, drain):
    rule = Substitution((2, 1), 0.0, Score(heads=((1, 1),)))
    fitted = Calibration((1, 2), 30, 0, (Fitted("iap-ss-tuned", rule),))
    site.submit("--name", "other", "--limit", 1, "--prompts", "1,2", "--max-new-tokens", 3)
    with site.database.transaction() as connection:
        run = runs.get_run(connection, "other")
        calibrations.add_calibration(connection, "c", "me", run, fitted, ["x"], np.array([1]))
    own = ("--limit", 1, "--max-new-tokens", 9)  # so that it shares no job with the other run
    site.submit("--name", "live", *own, "--strategy", "iap-ss-tuned", "--calibration", "c")
    assert iap.report("live").complete == 0

    def silent(request):
        result = standin.invent(request, standin.Behaviour())
        return replace(result, answer=None, answer_step=None, answer_logprob=None, saliency=None)

    site.work_off(silent)
    drain()
    (choice,) = choices(iap, "live")
    assert (choice.ran, choice.prompt_id, choice.scores[0]) == ([2, 1], 1, None)


def test_a_cancelled_run_stops_growing_until_it_is_retried(site, iap, drain):
    site.submit("--name", "live", "--limit", 2, *NEVER)
    site.work_off()
    site.iapctl("cancel", "live")
    drain()
    assert (iap.status("live").state, iap.status("live").items) == ("cancelled", 2)
    site.iapctl("retry", "live")
    drain()
    assert (iap.status("live").state, iap.status("live").items) == ("done", 18)


def test_advancing_waits_for_nobody_and_many_at_once_add_each_item_once(site, iap):
    site.submit("--name", "live", *NEVER)
    site.work_off()
    with site.database.transaction() as connection:
        runs.get_locked(connection, "live")
        sequential.advance_runs(site.database)
    assert iap.status("live").items == 36
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(sequential.advance_runs, [site.database] * 12))
    assert (iap.status("live").items, iap.status("live").queued) == (72, 36)


def test_submit_refuses_what_cannot_run_live(site, calibrated):
    site.submit("--name", "live", *NEVER)
    assert site.submit("--name", "live", *NEVER)["run"] == "live"
    for flags, message in (
        (("--strategy", "vote"), "cannot run live"),
        (("--calibration", "c"), "No strategy"),
        (("--strategy", "learned-ss"), "must be fitted"),
        (("--strategy", "iap-ss", "--calibration", "c", "--prompts", "1,2"), "fitted for the"),
        (("--name", "live"), "differs in its strategy"),
    ):
        assert message in site.iapctl("submit", "--task", "demo", *flags, code=1).err


def test_workers_carry_live_runs_and_questions_through(site, calibrated):
    site.start_worker()
    live = ("--strategy", "learned-ss", "--calibration", "c")
    ran = site.iapctl("submit", "--task", "demo", "--limit", 5, "--max-new-tokens", 7, *live)
    assert "max_new_tokens 512 (here 7)" in ran.err
    assert site.value("SELECT count(*) FROM selections WHERE live") == 5

    question = ("ask", "Which is blue?", "--choice", "sky", "--choice", "None")
    reply = site.iapctl(*question, "--format", "json").json
    assert reply["question"] == "Which is blue?\nAnswer Choices: (A) sky (B) None"
    chosen = reply["prompts"][reply["prompt_id"] - 1]
    assert (reply["answer"], reply["rationale"]) == (chosen["answer"], chosen["rationale"])
    assert reply["scores"] == {str(one["prompt_id"]): one["score"] for one in reply["prompts"]}
    assert site.value("SELECT urgent FROM ledger.runs WHERE name = :run", run=reply["run"])
    assert site.iapctl(*question).out.startswith(f"Answer: {reply['answer']}\n")

    reply = site.iapctl("ask", "2 + 2?", "--kind", "number", *live, "--format", "json").json
    assert reply["why"].startswith(f"After {len(reply['prompts'])} of 9 prompts")
