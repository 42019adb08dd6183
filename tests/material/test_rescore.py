"""`rescore`: corrected labels, and results that an older recogniser read."""

from dataclasses import replace

import pytest

from benchmarks import standin
from orchestrator.answers import RECOGNISER_VERSION, answer_trigger
from orchestrator.services.rereading import Standing, reread
from orchestrator.store.rescoring import StoredItem
from orchestrator.tasks import Instance
from workers import translation

SUBMIT = ("submit", "--task", "quiz", "--prompts", "1", "--name", "old", "--detach")
TRIGGER = answer_trigger("number")


def writing(outputs):
    """Results from `question: (text, answer)`, where ▶ marks the start of the answer's token."""

    def invent(request):
        text, answer = outputs.get(request.question, (" The answer is▶ 5.\n", "5"))
        noise = standin.invent(request, standin.Behaviour())
        return replace(
            noise,
            stop_reason="answer",
            output=text.replace("▶", ""),
            rationale=text.partition("▶")[0],
            answer=answer,
            answer_step=noise.spans.r_start,
        )

    return invent


def finish(site, monkeypatch, outputs=(), recogniser=RECOGNISER_VERSION):
    site.iapctl(*SUBMIT)
    with monkeypatch.context() as patched:
        patched.setattr(translation, "RECOGNISER_VERSION", recogniser)
        site.work_off(writing(dict(outputs)))


def rescore(site, run, *flags):
    ran = site.iapctl("rescore", run, "--detach", "--format", "json", *flags)
    return sorted((c["instance_id"], c["change"], c["old"], c["new"]) for c in ran.json), ran.err


def graded(site, run):
    query = "SELECT gold, answer, correct FROM results WHERE run = :run ORDER BY instance_id"
    return site.sql(query, run=run)


def test_a_file_corrects_labels_with_no_model_and_no_redis(site, add, monkeypatch):
    add(["One?,1", "Two?,5", "Three?,5"])
    finish(site, monkeypatch)
    (site.model / "model.safetensors").unlink()
    monkeypatch.delenv("IAP_BROKER_URL")
    path = site.folder / "fixes.csv"
    path.write_bytes("\ufeffID;Gold\r\n1;5.0\r\n\r\n3;\r\n77;2\r\n".encode())
    expected = [("1", "gold", "1", "5"), ("3", "gold", "5", None)]
    assert rescore(site, "old", "--labels", path, "--dry-run")[0] == expected
    assert site.value("SELECT count(*) FROM ledger.runs") == 1

    changes, said = rescore(site, "old", "--labels", path, "--name", "new")
    assert changes == expected
    assert "no question for 1 of the corrections, such as '77'" in said
    assert graded(site, "new") == [("5", "5", True), ("5", "5", True), (None, "5", None)]
    assert graded(site, "old") == [("1", "5", False), ("5", "5", True), ("5", "5", True)]
    assert site.sql("SELECT run, source FROM rescorings") == [("new", "old")]
    assert site.value("SELECT count(*) FROM ledger.jobs") == 3
    # The corrections outlast another rescore, and leave the task as it was.
    assert rescore(site, "new")[0] == []
    assert rescore(site, "new", "--task", "quiz")[0][0] == ("1", "gold", "5", "1")


def test_the_current_version_of_an_own_task_gives_its_labels(site, add, monkeypatch):
    add(["One?,1", "Two?,5"])
    finish(site, monkeypatch)
    add(["One?,5", "Two?,5"])
    changes, said = rescore(site, "old")
    assert changes == [("1", "gold", "1", "5")]
    assert "Right answers: 1 before and 2 now, of 2" in said
    assert site.value("SELECT count(*) FROM ledger.tasks") == 2
    assert rescore(site, "old", "--task", "quiz@1")[0] == []


def test_labels_follow_questions_when_row_numbers_shift(site, add, monkeypatch):
    add(["One?,1", "Two?,2", "Three?,3"])
    finish(site, monkeypatch)
    add(["Zero?,0", "One?,1", "Two?,5", "Three again?,9"])
    changes, said = rescore(site, "old", "--name", "new")
    assert changes == [("2", "gold", "2", "5")]
    assert "1 of the questions, such as '3', which it rewords" in said
    assert [row.gold for row in graded(site, "new")] == ["1", "5", "3"]


def test_only_results_whose_answer_step_moves_get_new_jobs(site, add, monkeypatch):
    add(["Same?,5", "Misread?,1250", "Moved?,5"])
    outputs = {
        "Misread?": (" The answer is▶ 1,250.\n", "1"),
        "Moved?": (" The answer is▶ 2 + 3 = 5.\n", "2"),
    }
    finish(site, monkeypatch, outputs, recogniser=RECOGNISER_VERSION - 1)
    changes, _ = rescore(site, "old", "--name", "new")
    assert changes == [("2", "reading", "1", "1250"), ("3", "to recompute", "2", None)]
    queued = site.sql("SELECT settings FROM ledger.jobs WHERE state = 'queued'")
    assert [row.settings["recogniser"] for row in queued] == [RECOGNISER_VERSION]
    site.work_off(writing({}))
    assert [row.correct for row in graded(site, "new")] == [True, True, True]
    assert [row.answer for row in graded(site, "old")] == ["5", "1", "2"]

    # A second rescore finds the new job done, and a rescore of the result changes nothing.
    assert rescore(site, "old")[0][1] == ("3", "recomputed", "2", "5")
    assert rescore(site, "new", "--name", "newer")[0] == []
    assert graded(site, "newer") == graded(site, "new")
    assert site.value("SELECT count(*) FROM ledger.jobs") == 4


def test_slips_are_explained_and_make_no_run(site, add, monkeypatch):
    add(["One?,1"])
    site.iapctl(*SUBMIT)
    assert "not finished" in site.iapctl("rescore", "old", code=1).err
    finish(site, monkeypatch)
    path = site.folder / "fixes.csv"
    for content, message in (
        ("1,5", "header id,gold"),
        ("id,gold\n1,1,250", "row 2, has 3 cells"),
        ("id,gold\n1,5\n1,6", "row 3, gives '1' a second label"),
        ("id,gold\n1,many", "is not a valid number answer"),
        ("id;gold\n1;1,250", "row 2, has a comma"),
        ("id,gold\n9,5", "none of the corrected instances"),
    ):
        path.write_text(content)
        assert message in site.iapctl("rescore", "old", "--labels", path, code=1).err
    assert "is of task quiz" in site.iapctl("rescore", "old", "--task", "demo", code=1).err
    assert "already a run" in site.iapctl("rescore", "old", "--name", "old", code=1).err
    assert site.value("SELECT count(*) FROM ledger.runs") == 1


def test_a_newer_recogniser_is_not_undone(site, add, monkeypatch):
    add(["One?,1"])
    finish(site, monkeypatch, recogniser=RECOGNISER_VERSION + 1)
    assert "Upgrade iapctl" in site.iapctl("rescore", "old", code=1).err


@pytest.mark.parametrize(
    ("stop_reason", "text", "old", "now"),
    [
        ("answer", " The answer is▶ $5.", "5", Standing("5")),
        ("answer", " The answer is▶ 1,250", "1", None),  # it might go on to 1,250,000
        ("answer", " The answer is▶ 5 or 6.\n", "5", None),
        ("answer", " Answer: 4.\nThe answer is▶ 5.\n", "5", None),
        ("answer", "The answer is 4.\n</think>The answer is▶ 5.\n", "5", Standing("5")),
        ("end", f" So.{TRIGGER}▶ 5.\n", "5", Standing("5")),
        ("end", f" So.{TRIGGER} unknown.", None, Standing(None)),
        ("end", f" So.{TRIGGER} five.", None, None),
        ("end", f" So.{TRIGGER}▶ 6 + 12 =", "6", None),
        ("end", f" The answer is 12{TRIGGER}▶ 5.\n", "5", None),
        ("budget", f" The answer is 12{TRIGGER}▶ 5.\n", "5", Standing("5")),
        ("end", " So.\nAn older trigger:▶ 5.\n", "5", None),
    ],
)
def test_a_result_stands_only_if_the_engine_would_take_its_step(stop_reason, text, old, now):
    output, before = text.replace("▶", ""), len(text.partition("▶")[0])
    item = StoredItem(
        0, 1, 1, 1, "", "saliency", {}, "done", None, output, old, 0, stop_reason, before
    )
    assert reread(item, Instance("1", "How many?", "number")) == now


def test_the_command_waits_for_new_jobs_and_shows_their_answers(site, add, monkeypatch):
    add(["Moved?,5"])
    outputs = {"Moved?": (" The answer is▶ 20 + 3 = 23.\n", "20")}
    finish(site, monkeypatch, outputs, recogniser=RECOGNISER_VERSION - 1)
    site.start_worker()
    (change,) = site.iapctl("rescore", "old", "--format", "json").json
    assert (change["change"], change["old"]) == ("recomputed", "20")
    assert change["new"] == graded(site, "old-rescored-1")[0].answer != "20"


def test_a_run_without_its_whole_grid_is_refused(site, add, monkeypatch):
    add(["One?,1"])
    finish(site, monkeypatch)
    site.sql("UPDATE ledger.runs SET prompt_ids = '{1,2}'")
    assert "Submit it with every prompt" in site.iapctl("rescore", "old", code=1).err


def test_a_report_names_the_command_that_rescores_an_older_recognisers_run(site, add, monkeypatch):
    add(["One?,1", "Two?,5"])
    finish(site, monkeypatch, recogniser=RECOGNISER_VERSION - 1)
    (note,) = site.iapctl("report", "old", "--format", "json").json["notes"]
    assert f"version {RECOGNISER_VERSION - 1} of" in note and "`iapctl rescore old`" in note
    rescore(site, "old", "--name", "new")
    assert site.iapctl("report", "new", "--format", "json").json["notes"] == []


def test_text_labels_of_an_earlier_release_get_a_notice_until_they_are_added_again(site, add):
    add(["One?,x^{2}"], "--kind", "text")
    site.sql("UPDATE ledger.own_tasks SET recogniser = 2")
    assert "add the task's file again" in " ".join(site.iapctl(*SUBMIT).err.split())
    add(["One?,x^{2}"], "--kind", "text")
    assert "earlier release" not in site.iapctl(*SUBMIT).err
