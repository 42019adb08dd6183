"""Searches with no command running. Each call of `advance` is one turn of a worker's thread."""

import shutil
import threading

import pytest
from sqlalchemy import Engine, event

import iapctl
from orchestrator.baselines.opro import Opro
from orchestrator.errors import IapError, Unreachable
from orchestrator.services import administering, managing
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.driving import drive
from orchestrator.services.baseline.planning import plan_baseline
from orchestrator.spec import RunSpec
from orchestrator.store import baselines, searches
from orchestrator.store.locks import lock_catalogue
from tests.baselines.test_searching import LOG, opro
from tests.harness import eventually
from workers.advancing import advance


@pytest.fixture
def begin(site, sums):
    task = sums()
    return lambda name="s", *options: opro(site, task, "--detach", "--name", name, *options)


def run_of(site, name="search~s"):
    return site.iapctl("status", name, "--format", "json").json["runs"][0]


def state_of(site, name="s"):
    return site.value("SELECT search_state FROM baselines WHERE name = :name", name=name)


def stages(site, name="s"):
    return len({(row.step, row.stage) for row in site.sql(LOG, b=name)})


def finish(site):
    for _ in range(6):
        site.work_off()
        advance(site.lab)


def printed(site, *command):
    return " ".join(site.iapctl(*command).out.split())


def test_the_same_command_only_reports_a_detached_search_that_has_ended(site, sums):
    command = ("baseline", "self-discover", "--task", sums(), "--format", "json")
    name = site.iapctl(*command, "--detach").json["run"]
    finish(site)
    assert (state_of(site, name), stages(site, name)) == ("done", 3)
    assert not site.sql("SELECT FROM ledger.search_plans")
    assert site.iapctl(*command, "--patience", 0).json["questions"] == 37


def test_a_search_is_never_listed_as_done_and_needs_no_file(site, begin):
    begin()
    shutil.rmtree(site.model)
    for stage in range(5):
        advance(site.lab)
        assert stages(site) == stage, "a stage is logged only once all its jobs are done"
        site.work_off()
        between = run_of(site)
        assert (between["state"], between["queued"], state_of(site)) == ("queued", 0, "active")
        advance(site.lab)
    assert (state_of(site), run_of(site, "s")["queued"]) == ("done", 32)


def test_the_stored_plan_holds_every_part_of_a_question(site, tmp_path):
    file = tmp_path / "own.jsonl"
    row = '{"question": "Caf\\u00e9 %d?", "choices": ["a", "b"], "answer": "b", "level": 1e-7}\n'
    file.write_text("".join(row % number for number in range(10)))
    site.iapctl("task", "add", "own", file)
    plan = plan_baseline(site.lab, Opro(), RunSpec("own", name="s"))
    searching.start(site.database, plan)
    with site.database.snapshot() as connection:
        baseline = baselines.get_baseline(connection, "s")
        assert searches.load_plan(connection, baseline).training == plan.training.instances
        assert searches.load_evaluation(connection, baseline) == tuple(plan.evaluation.instances)
    assert plan.training.instances[0].choices == ("a", "b")


def test_advancing_is_one_query_when_nothing_is_due_and_waits_for_no_lock(site, begin):
    begin()
    queries = []

    def note(_connection, _cursor, statement, *_):
        queries.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    advance(site.lab)
    event.remove(Engine, "before_cursor_execute", note)
    assert len(queries) == 1

    site.work_off()
    with site.database.transaction() as connection:
        lock_catalogue(connection)
        advance(site.lab)
    assert (stages(site), state_of(site)) == (0, "active")
    advance(site.lab)
    assert stages(site) == 1


def test_a_worker_of_another_release_plans_nothing(site, begin):
    begin()
    site.work_off()
    site.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(IapError, match="9999"):
        advance(site.lab)
    assert (stages(site), state_of(site)) == (0, "active")


@pytest.mark.parametrize(("command", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_search_that_is_stopped_between_stages_waits_to_be_resumed(site, begin, command, state):
    begin()
    site.work_off()
    follower = drive(site.lab, "s", 60)
    site.iapctl(command, "search~s")
    finish(site)
    assert (stages(site), run_of(site)["state"], state_of(site)) == (0, state, state)
    assert "`iapctl resume search~s`" in printed(site, "baseline", "list")
    with pytest.raises(IapError, match=f"The search of s is {state}"):
        next(follower)
    site.iapctl("resume", "search~s")
    finish(site)
    assert run_of(site, "s")["state"] == "done"


def test_a_pause_that_arrives_as_a_stage_is_replaced_is_not_lost(site, begin, monkeypatch):
    begin()
    site.work_off()
    pausing = threading.Thread(
        target=managing.set_state, args=(site.database, "search~s", "paused")
    )
    append_log = baselines.append_log

    def meanwhile(*arguments):
        pausing.start()
        eventually(lambda: site.sql("SELECT FROM pg_locks WHERE NOT granted"))
        append_log(*arguments)

    monkeypatch.setattr(baselines, "append_log", meanwhile)
    advance(site.lab)
    pausing.join()
    assert (stages(site), state_of(site)) == (1, "paused")


def test_an_error_stops_one_search_alone_until_it_is_retried(site, begin, monkeypatch):
    begin("s", "--max-characters", 77)
    begin("other")
    read = Opro.read
    with monkeypatch.context() as patch:
        patch.setattr(
            Opro, "read", lambda own, *rest: read(own, *rest) if own.max_characters > 77 else 1 / 0
        )
        finish(site)
    assert (state_of(site), state_of(site, "other")) == ("stopped", "done")
    assert (run_of(site)["state"], stages(site)) == ("failed", 1)
    for command in (["status"], ["baseline", "list"], ["baseline", "show", "s"]):
        assert "The search of s has stopped. ZeroDivisionError" in printed(site, *command)
    assert site.sql("SELECT run FROM run_history WHERE action = 'stopped'") == [("search~s",)]
    site.iapctl("retry", "search~s")
    finish(site)
    assert site.sql(LOG, b="s") == site.sql(LOG, b="other")


def test_a_database_error_that_may_pass_stops_no_search(site, begin, monkeypatch):
    append_log = baselines.append_log

    def timing_out(connection, baseline, *rest):
        if baseline.name == "s":
            raise Unreachable("The statement timed out.")
        append_log(connection, baseline, *rest)

    begin()
    begin("other")
    site.work_off()
    with monkeypatch.context() as patch, pytest.raises(Unreachable):
        patch.setattr(baselines, "append_log", timing_out)
        advance(site.lab)
    assert (stages(site), stages(site, "other")) == (0, 1)
    advance(site.lab)
    assert stages(site) == 1


def test_a_search_keeps_its_priority_and_owner_unless_a_priority_is_given(site, begin, monkeypatch):
    begin("s", "--priority", 50)
    monkeypatch.setenv("IAP_OWNER", "second")
    assert "belongs to first" in begin().err
    assert run_of(site)["priority"] == 50
    begin("s", "--priority", 0)
    assert run_of(site)["priority"] == 0
    administering.set_priority(site.lab, "search~s", 7)
    finish(site)
    begin()
    assert site.sql("SELECT name, owner, priority FROM ledger.runs") == [("s", "first", 7)]


@pytest.mark.parametrize("lost", ["its plan", "its carrier"])
def test_the_same_command_carries_on_a_search_that_workers_cannot(site, begin, lost):
    begin()
    site.work_off()
    advance(site.lab)
    if lost == "its plan":
        site.sql("DELETE FROM ledger.search_plans")
    else:
        site.iapctl("delete", "search~s")
    finish(site)
    assert (state_of(site), stages(site)) == ("stopped", 1)
    assert "The same command that started it" in printed(site, "baseline", "show", "s")
    assert {run["state"] for run in site.iapctl("status", "--format=json").json["runs"]} <= {
        "failed"
    }
    begin()
    finish(site)
    assert (stages(site), run_of(site, "s")["state"]) == (5, "done")


def test_a_follower_tells_each_stage_once_whoever_logged_it(site, begin):
    begin()
    said = []
    site.lab.notify = said.append
    follower = drive(site.lab, "s", 60)
    assert next(follower).runs[0].name == "search~s"
    finish(site)
    assert list(follower)[-1].runs[0].state == "done"
    assert [" ".join(line.split()[2:4]) for line in said] == [
        *("0 scored", "1 proposed", "1 scored", "2 proposed", "2 scored")
    ]


def test_a_follower_does_not_follow_another_search_of_its_name(site, begin):
    begin()
    follower = drive(site.lab, "s", 0)
    next(follower)
    site.iapctl("delete", "s")
    begin("s", "--seed", 1)
    with pytest.raises(IapError, match="was deleted"):
        list(follower)


def test_python_detaches_from_a_baseline_and_waits_for_it_later(site, hand, sums):
    lab = iapctl.connect(lambda line: None)
    stage = lab.baseline(iapctl.SelfDiscover(), sums(), detach=True)
    assert (stage.parent, stage.moving) == ("sums-self-discover-1", True)
    ended = lab.wait(stage.name)
    assert (ended.name, ended.state, ended.items) == (stage.parent, "done", 37)
    lab.lab.database.close()


@pytest.mark.parametrize("name", ["s", "search~s"])
def test_wait_follows_a_search_to_the_end_of_its_run(site, hand, begin, name):
    begin()
    ran = site.iapctl("wait", name, "--format", "json")
    assert (ran.json["name"], ran.json["done"]) == ("s", 32) and "step 2 scored" in ran.err
