"""What can be done with a run after it has been imported."""

import shlex

import pytest

from benchmarks.generated import fill
from orchestrator.dispatch import sequential
from orchestrator.lab import Lab
from orchestrator.services.rescoring import count_right, plan_rescore, submit_rescore
from orchestrator.settings import Settings
from tests.exchange.test_exchange import export, finished, report
from tests.harness import HandWorker

LIVE = ("--limit", 3, "--prompts", "1,2,3", "--strategy", "iap-ss", "--threshold", 1)
CHOICES = "SELECT instance_id, answer, ran FROM selections WHERE run = :run ORDER BY 1"


def drain(site):
    for _ in range(4):
        site.work_off()
        sequential.advance_runs(site.database)


def command_in(said):
    return shlex.split(said.partition("To submit the same run: ")[2])[1:]


def test_a_rescore_without_text_says_so_and_keeps_every_right_letter(site, move):
    fill(site.database, "a", questions=4, layers=2, heads=2)
    folder = export(site, "--no-text")
    move()
    site.iapctl("import", folder)
    site.sql("UPDATE ledger.instances SET accepted = '{A,B,C,D}' WHERE name = 'q0'")
    right = "SELECT count(*) FROM results WHERE run = :run AND correct"
    lab = Lab(Settings(), lambda line: None)
    plan = plan_rescore(lab, "a", corrections={"q1": "", "q2": "A"})
    submit_rescore(lab, plan, "b")
    lab.database.close()

    labels = "SELECT DISTINCT ON (name) accepted FROM ledger.instances ORDER BY name, id DESC"
    assert site.sql(labels) == [(list("ABCD"),), (None,), (["A"],), (["D"],)]
    counted = site.value(right, run="a"), site.value(right, run="b")
    assert count_right(plan, plan.answers) == counted
    assert site.value("SELECT has_text FROM runs WHERE run = 'b'") is False
    assert "--no-text" in site.iapctl("export", "b", "--out", site.folder / "x", code=1).err


def test_unparsed_jobs_are_listed_without_their_text(site, move):
    def unparsed():
        jobs = site.iapctl("show", "a", "--unparsed", "--format", "json").json
        return [(job["instance_id"], job["prompt_id"]) for job in jobs]

    finished(site, limit=10)
    before, folder = unparsed(), export(site, "--no-text")
    move()
    site.iapctl("import", folder)
    assert before and unparsed() == before
    assert before[0][0] in site.iapctl("show", "a", "--unparsed").out


def test_the_result_of_a_failed_job_lets_the_labs_live_run_go_on(site, move):
    finished(site, "a", "--prompts", 1, limit=3)
    folder = export(site)
    move()
    site.submit("--name", "live", *LIVE)
    worker = HandWorker(site, capacity=100)
    while messages := worker.collect():
        for message in messages:
            worker.fail(message, worker.claim(message), "It broke.")
    worker.leave()
    sequential.advance_runs(site.database)
    assert site.sql("SELECT failed FROM runs") == [(3,)]
    site.iapctl("import", folder)
    drain(site)
    assert len(site.sql(CHOICES, run="live")) == 3


@pytest.mark.parametrize("queued", [False, True])
def test_an_unfinished_live_run_ends_as_it_would_have_at_home(site, move, queued):
    site.submit("--name", "a", *LIVE)
    site.work_off()
    if queued:
        sequential.advance_runs(site.database)
    folder = export(site)
    drain(site)
    at_home = site.sql(CHOICES, run="a")
    move()
    assert "iapctl retry a" in site.iapctl("import", folder).err
    drain(site)
    assert site.value("SELECT count(*) FROM results") == 3
    site.iapctl("retry", "a")
    drain(site)
    assert site.sql(CHOICES, run="a") == at_home and report(site)["finished"]


def test_the_command_names_the_version_that_the_run_had(site):
    def add(answer):
        (site.folder / "quiz.csv").write_text(f"question,answer\nWhat is {answer} + 0?,{answer}\n")
        site.iapctl("task", "add", "quiz", site.folder / "quiz.csv")

    add(3)
    site.iapctl("submit", "--task", "quiz", "--name", "a", "--detach")
    site.work_off()
    add(4)
    site.iapctl("import", export(site, "--no-text"), "--name", "bare")
    again = export(site, "--no-text", name="bare", to="again")
    command = command_in(site.iapctl("import", again, "--name", "b").err)
    counts = site.iapctl(*command, "--detach", "--format", "json").json
    assert (counts["stored"], counts["new"]) == (9, 0)


def test_the_command_names_a_calibration_as_this_lab_does(site, move):
    def calibrate(limit):
        finished(site, "pilot", limit=limit)
        site.iapctl("calibrate", "pilot", "--name", "c")

    calibrate(12)
    finished(site, "a", "--strategy", "iap-ss", "--calibration", "c", limit=2)
    folder = export(site)
    move()
    calibrate(11)
    command = command_in(site.iapctl("import", folder).err)
    renamed = site.value("SELECT name FROM calibrations WHERE name <> 'c'")
    assert f"--calibration={renamed}" in command


def test_heads_are_not_pooled_where_a_live_runs_strategy_reads_them(site):
    finished(site, "a", *LIVE[2:], limit=1)
    export(site, "--no-text", "--pool-heads")
    site.sql(
        "UPDATE ledger.selections SET settings = :heads",
        heads='{"heads": [[0, 1]], "threshold": 1}',
    )
    options = ("--out", site.folder / "x", "--no-text", "--pool-heads")
    assert "Leave --pool-heads out" in site.iapctl("export", "a", *options, code=1).err


def test_a_choices_reason_names_this_labs_prompt(site, move):
    site.iapctl("prompt", "add", "Take it slowly.")
    theirs = site.value("SELECT id FROM ledger.prompts WHERE text = 'Take it slowly.'")
    finished(site, "a", "--prompts", theirs, "--strategy", "iap-ss", "--threshold", 0, limit=3)
    drain(site)
    folder = export(site)
    move()
    site.iapctl("prompt", "add", "Another.", "And another.")
    site.iapctl("import", folder)
    chosen = site.sql("SELECT prompt_id, why FROM selections WHERE prompt_id IS NOT NULL")
    assert chosen and all(id_ != theirs and f"Prompt {id_} " in why for id_, why in chosen)


def test_an_export_with_heads_is_no_repeat_of_a_pooled_one(site, move):
    fill(site.database, "a", questions=2, layers=2, heads=2)
    whole, pooled = export(site, "--no-text"), export(site, "--no-text", "--pool-heads", to="less")
    assert "Nothing changed" in site.iapctl("import", pooled).err
    move()
    site.iapctl("import", pooled)
    assert "differs from the export" in site.iapctl("import", whole, code=1).err


def test_an_own_tasks_import_without_text_keeps_its_labels_in_a_rescore(site):
    (site.folder / "quiz.csv").write_text("question,answer\nWhat is 3 + 0?,3\n")
    site.iapctl("task", "add", "quiz", site.folder / "quiz.csv")
    site.iapctl("submit", "--task", "quiz", "--name", "a", "--detach")
    site.work_off()
    site.iapctl("import", export(site, "--no-text"), "--name", "bare")
    assert "Taking gold labels" not in site.iapctl("rescore", "bare", "--name", "b").err
    assert site.value("SELECT count(DISTINCT task_version) FROM runs WHERE run <> 'a'") == 1


def test_the_current_folder_is_not_replaced_by_an_export(site, monkeypatch):
    finished(site, limit=1)
    (site.folder / "here").mkdir()
    monkeypatch.chdir(site.folder / "here")
    site.iapctl("export", "a", "--out", ".")
    site.iapctl("import", ".", "--name", "b")
    assert site.value("SELECT count(*) FROM results WHERE run = 'b'") == 9
