"""Baselines from the command line, through the ledger."""

import signal
from dataclasses import replace

import pytest

import iapctl
from benchmarks import standin
from orchestrator.baselines.opro import Opro
from orchestrator.services.baseline.planning import plan_baseline
from orchestrator.spec import RunSpec
from tests.harness import eventually
from tests.tiny import tiny_model, tiny_tokenizer

SMALL = ("--steps", 2, "--proposals", 3)
LOG = (
    "SELECT step, stage, text, note, accuracy FROM search_log WHERE baseline = :b ORDER BY position"
)


def opro(site, task, *options, code=0):
    return site.iapctl("baseline", "opro", "--task", task, *SMALL, *options, code=code)


def test_opro_grades_its_best_prompt_on_questions_that_it_never_saw(site, hand, sums):
    report = opro(site, sums(), "--format", "json").json
    shown = site.iapctl("baseline", "show", report["run"], "--format", "json", "--inputs").json
    graded = site.sql("SELECT instance_id, prompt, question, correct, i_qp FROM results")
    assert (report["run"], len(shown["training_ids"]), len(graded)) == ("sums-opro-1", 8, 32)
    assert not {row.instance_id for row in graded} & set(shown["training_ids"])
    asked = "".join(one["input"] or "" for one in shown["log"])
    assert "How many is sum" in asked and not any(row.question in asked for row in graded)

    scores = [one for one in shown["log"] if one["stage"] == "score"]
    best = max(scores, key=lambda one: one["right_answers"])
    assert len({one["right_answers"] for one in scores}) > 1
    assert {row.prompt for row in graded} == {best["text"]} == {shown["prompt"]}
    assert not any(request.saliency for request in hand.requests)
    assert all(row.i_qp is None for row in graded)

    (row,) = report["strategies"]
    assert (row["name"], row["accuracy"]) == ("opro", sum(one.correct for one in graded) / 32)
    everything = site.sql(
        "SELECT count(*), sum(generated_tokens), sum(seconds) FROM ledger.outputs"
    )
    assert [32 * row[cost] for cost in ("prompts", "tokens", "seconds")] == pytest.approx(
        everything[0], rel=1e-5
    )


def test_no_gold_answer_reaches_a_model(site, hand, sums):
    task = sums(gold=lambda number: f"9876{number}")
    opro(site, task)
    site.iapctl("baseline", "self-discover", "--task", task)
    assert len(hand.requests) > 100 and "9876" not in repr(hand.requests)


def test_a_training_split_is_used_without_what_the_test_split_repeats(site, hand, sums):
    opro(site, sums(train=10, repeats=30), "--train-share", 1, "--limit", 5)
    trained = {request.question for request in hand.requests[:10]}
    assert trained == {f"How many is drill {number}?" for number in range(10)}
    assert site.value("SELECT cardinality(training_ids) FROM baselines") == 10
    assert site.value("SELECT count(*) FROM results") == 5


@pytest.mark.parametrize(("pool", "training"), [(7473, 261), (187, 37), (250, 50)])
def test_the_training_set_has_its_authors_size(site, sums, pool, training):
    task = sums(test=3, train=pool) if pool > 1000 else sums(test=pool)
    counts = site.iapctl("baseline", "opro", "--task", task, "--dry-run", "--format", "json").json
    assert (counts["training"], counts["scoring_jobs"]) == (training, 1601 * training)
    assert not site.sql("SELECT FROM baselines")


def test_workers_finish_a_search_whose_command_was_killed_and_repeat_nothing(site, sums):
    task, gate = sums(), site.model / "gate"
    standin.save(site.model, standin.Behaviour(gate=gate.name))
    site.start_worker()
    command = ("baseline", "opro", "--task", task, *SMALL)
    process = site.spawn(*command)
    eventually(lambda: site.sql("SELECT FROM search_log"))
    gate.touch()
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert "has no run until its search ends" in site.iapctl("report", "sums-opro-1", code=1).err
    assert "not over" in site.iapctl("baseline", "show", "sums-opro-1").out
    gate.unlink()
    eventually(lambda: site.value("SELECT count(*) FROM results WHERE run = 'sums-opro-1'") == 32)
    assert "Resumed baseline sums-opro-1" in site.iapctl(*command).err
    jobs = site.value("SELECT count(*) FROM ledger.jobs")
    assert jobs == site.value("SELECT search_jobs + 32 FROM baselines")

    site.iapctl("prune", "--yes")
    site.iapctl(*command, "--name", "again")
    assert site.sql(LOG, b="again") == site.sql(LOG, b="sums-opro-1")
    assert site.value("SELECT max(job_id) FROM ledger.outputs") == site.value(
        "SELECT max(job_id) FROM results WHERE run = 'sums-opro-1'"
    )
    assert site.value("SELECT count(*) FROM ledger.jobs") == jobs
    assert {row.run for row in site.sql("SELECT run FROM runs")} == {"again", "sums-opro-1"}


def test_two_commands_may_drive_one_search(site, sums):
    site.start_worker()
    command = ("baseline", "opro", "--task", sums(), "--steps", 3, "--name")
    for process in [site.spawn(*command, "both") for _ in range(2)]:
        assert process.wait(120) == 0, process.log.read_text()
        assert process.log.read_text().count("step 3 proposed") == 1
    site.iapctl(*command, "alone")
    assert site.sql(LOG, b="both") == site.sql(LOG, b="alone")


def test_another_model_may_propose(site, sums, tmp_path):
    proposer = standin.save(tmp_path / "proposer", standin.Behaviour(tokens=5))
    site.start_worker()
    site.start_worker(proposer)
    opro(site, sums(), "--proposer", proposer)
    longest = "SELECT max(generated_tokens / jobs) FROM search_log WHERE stage = :stage"
    assert site.value(longest, stage="propose") < 10 < site.value(longest, stage="score")


def test_a_failed_stage_stops_the_search_and_is_tried_again(site, sums):
    standin.save(site.model, standin.Behaviour(poison="have been tried", fault="refuse"))
    site.start_worker()
    task = sums()
    for _ in range(2):
        assert "The stand-in refuses this job" in opro(site, task, code=1).err
    assert site.sql("SELECT DISTINCT stage FROM search_log") == [("score",)]
    site.iapctl("delete", "sums-opro-1")
    assert not site.sql("SELECT FROM baselines") and not site.sql("SELECT FROM runs")
    assert "Removed 11 jobs" in site.iapctl("prune", "--yes").err


def test_a_name_holds_one_experiment(site, hand, sums):
    task = sums()
    opro(site, task, "--name", "mine")
    assert "differs in its seed" in opro(site, task, "--name", "mine", "--seed", 1, code=1).err
    assert (
        "already a baseline" in site.iapctl("submit", "--task", task, "--name", "mine", code=1).err
    )
    site.submit("--name", "plain", "--limit", 1)
    assert "already a run" in opro(site, task, "--name", "plain", code=1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--train-share", 1), "would see every question"),
        (("--train-split", "tset"), "Did you mean 'test'"),
        (("--proposer", "/no/such"), "no readable model folder"),
        (("--start", "a\0"), "NUL"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_is_stored(site, sums, options, message):
    assert message in opro(site, sums(), *options, code=1).err
    assert not site.sql("SELECT FROM baselines")


def test_self_discover_needs_no_labels_and_shows_each_stage(site, hand, sums):
    task = sums(gold=lambda number: "")
    assert "has none" in opro(site, task, code=1).err
    hand.alter = lambda request, result: replace(result, output=result.output + "\x1b[2J")
    ran = site.iapctl("baseline", "self-discover", "--task", task, "--name", "plan")
    assert "is not a JSON object with steps; it is used as it is" in ran.err
    shown = site.iapctl("baseline", "show", "plan", "--inputs").out
    assert all(word in shown for word in ("Select.", "Adapt.", "Implement.", "39. Write a plan"))
    assert "\x1b" not in shown
    plan = site.value("SELECT text FROM search_log WHERE stage = 'implement'")
    answered = site.sql("SELECT prompt FROM results")
    assert len(answered) == 37 and all(row.prompt.endswith(plan) for row in answered)


def test_python_runs_a_baseline(site, hand, sums):
    lab = iapctl.connect(lambda line: None)
    status = lab.baseline(iapctl.SelfDiscover(examples=2), sums(), limit=6, name="mine")
    assert (status.name, status.state, lab.report("mine").questions) == ("mine", "done", 6)
    assert [(one.name, len(one.training_ids)) for one in lab.baselines()] == [("mine", 2)]
    lab.lab.database.close()


def test_both_run_on_a_transformers_model(site, tmp_path):
    tiny_folder = tmp_path / "tiny"
    tiny_model(max_position_embeddings=8192).save_pretrained(tiny_folder)
    tiny_tokenizer().save_pretrained(tiny_folder)
    site.start_worker(tiny_folder, real=True)
    common = ("--task", "demo", "--model", tiny_folder, "--limit", 3, "--max-new-tokens", 8)
    common += ("--dtype", "float32")
    site.iapctl("baseline", "opro", *common, *SMALL, "--train-limit", 2, "--examples", 1)
    proposed = site.sql("SELECT text FROM search_log WHERE stage = 'propose'")
    assert len(proposed) == 6 and len(set(proposed)) > 2
    assert site.value("SELECT count(answer) FROM results") > 0
    site.iapctl("baseline", "self-discover", *common, "--stage-tokens", 6, "--name", "plan")
    assert site.value("SELECT search_tokens FROM baselines WHERE name = 'plan'") <= 18
    assert site.value("SELECT count(answer) FROM results WHERE run = 'plan'") > 0


def test_a_search_can_go_on_past_a_question_that_always_fails(site, sums):
    task = sums()
    (failing, *_) = plan_baseline(site.lab, Opro(), RunSpec(task)).training.instances
    standin.save(site.model, standin.Behaviour(poison=failing.question, fault="refuse"))
    site.start_worker()
    assert "with --skip-failed goes on" in opro(site, task, code=1).err
    opro(site, task, "--skip-failed", "--examples", 0)
    notes = site.sql("SELECT DISTINCT note FROM search_log WHERE stage = 'score'")
    assert notes == [("Failed jobs count as wrong: 1.",)]
    opro(site, task, "--skip-failed", "--examples", 8, "--name", "shown")
    log = site.sql(LOG, b="shown")
    assert [row.note for row in log if row.stage == "propose"] == ["failed"] * 6


def test_the_answering_layout_does_not_follow_the_proposer(site, sums, tmp_path):
    chatty = standin.save(tmp_path / "chatty")
    (chatty / "chat_template.jinja").write_text("{{ messages }}")
    task, base = sums(), str(site.model)

    def layouts(model, proposer):
        plan = plan_baseline(site.lab, iapctl.SelfDiscover(), RunSpec(task, model=model), proposer)
        return plan.evaluation.settings["layout"], plan.proposer_layout

    assert layouts(base, str(chatty)) == ("plain", "reply")
    assert layouts(str(chatty), base) == ("user", "plain")
