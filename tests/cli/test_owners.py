"""Changing somebody else's run, and the record of who did what."""

import io

import pytest
from fastapi.testclient import TestClient

from iapctl.client import Client
from orchestrator.selector.service import create_app

SUBMIT = ("submit", "--task", "demo", "--limit", 1, "--name", "hers", "--detach")
HISTORY = "SELECT actor, action, detail FROM run_history WHERE run = 'hers' ORDER BY at"


@pytest.fixture(autouse=True)
def _her_run(site, monkeypatch):
    site.iapctl(*SUBMIT, "--priority", 50)
    monkeypatch.setenv("IAP_OWNER", "second")


def answer(monkeypatch, typed):
    terminal = io.StringIO(typed)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)


def the_run(site):
    return tuple(site.sql("SELECT owner, state::text, priority FROM ledger.runs")[0])


@pytest.mark.parametrize(
    "command",
    [*((verb, "hers") for verb in ("cancel", "pause", "resume", "retry")), SUBMIT],
    ids=lambda command: command[0],
)
def test_a_terminal_is_asked_first_and_no_changes_nothing(site, monkeypatch, command):
    answer(monkeypatch, "n\n")
    assert "Run hers belongs to first." in site.iapctl(*command, code=1).err
    assert the_run(site) == ("first", "active", 50)
    assert len(site.sql(HISTORY)) == 1
    answer(monkeypatch, "")
    assert "belongs to first" in site.iapctl(*command, "--yes").err


def test_a_script_is_told_the_owner_and_the_priority_stays(site):
    assert "Run hers belongs to first." in site.iapctl("cancel", "hers").err
    assert "Run hers belongs to first." in site.iapctl(*SUBMIT).err
    assert the_run(site) == ("first", "active", 50)
    site.iapctl(*SUBMIT, "--priority", 0)
    assert the_run(site) == ("first", "active", 0)


def test_the_owner_is_never_asked(site, monkeypatch):
    monkeypatch.setenv("IAP_OWNER", "first")
    answer(monkeypatch, "")
    assert "belongs to" not in site.iapctl("cancel", "hers").err


def test_the_history_says_who_did_what_and_outlasts_the_run(site):
    site.iapctl("pause", "hers")
    site.iapctl(*SUBMIT)
    Client(site.lab).set_priority("hers", 7)
    TestClient(create_app(site.lab), base_url="http://localhost").post("/api/runs/hers/cancel")
    site.iapctl("retry", "hers")
    page = site.iapctl("status", "hers").out
    assert "over HTTP" in page and "prioritised: from 50 to 7" in page
    events = site.iapctl("status", "hers", "--format", "json").json["history"]
    assert [one["over_http"] for one in events] == [False] * 4 + [True, False]

    site.iapctl("delete", "hers", "--yes")
    assert site.sql(HISTORY) == [
        ("first", "submitted", None),
        ("second", "paused", None),
        ("second", "resubmitted", "was paused"),
        ("first", "prioritised", "from 50 to 7"),
        ("first", "cancelled", None),
        ("second", "retried", "0 failed jobs"),
        ("second", "deleted", None),
    ]
    site.iapctl(*SUBMIT)
    assert len(site.iapctl("status", "hers", "--format", "json").json["history"]) == 1
