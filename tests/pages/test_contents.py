"""What the pages say, in every state of a run. These need no browser."""

import html
import re

import pytest
from fastapi.testclient import TestClient

from benchmarks.generated import fill
from orchestrator.dispatch import sequential
from orchestrator.lab import Lab
from orchestrator.reporting import reports
from orchestrator.selector.service import create_app
from orchestrator.services import asking
from orchestrator.settings import Settings


def visitor(lab):
    client = TestClient(create_app(lab), "http://127.0.0.1", headers={"accept": "text/html"})

    def get(path, status=200):
        response = client.get(path)
        assert response.status_code == status, response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]
        return html.unescape(" ".join(response.text.split()))

    return get


@pytest.fixture
def get(site):
    return visitor(site.lab)


def links(text):
    return re.findall(r'href="(/runs/[^"]+/question\?[^"]+)"', text)


def test_filters_keep_the_questions_that_sql_finds(site, get):
    fill(site.database, "a", questions=120, layers=2, heads=2)
    for strategy in ("iap-mv", "vote"):
        site.iapctl("select", "a", "--strategy", strategy)
    for name, condition in {
        "all": "true",
        "disagree": "iap.answer IS DISTINCT FROM vote.answer",
        "iap-wins": "iap.correct AND NOT vote.correct",
        "vote-wins": "vote.correct AND NOT iap.correct",
        "missed": "NOT iap.correct AND bool_or(r.correct)",
        "nobody": "NOT bool_or(r.correct)",
        "everybody": "bool_and(r.correct)",
        "unparsed": "bool_or(r.answer IS NULL)",
    }.items():
        rows = site.sql(f"""
            SELECT instance_id FROM results r
            JOIN selections iap USING (instance_id) JOIN selections vote USING (instance_id)
            WHERE iap.strategy = 'iap-mv' AND vote.strategy = 'vote'
            GROUP BY instance_id, iap.answer, iap.correct, vote.answer, vote.correct
            HAVING {condition}
        """)
        listed, path = [], [f"/runs/a/questions?filter={name}"]
        while path:
            text = get(path[0])
            listed += re.findall(r"question\?id=(q\d+)", text)
            path = re.findall(r'rel="next" href="([^"]+)"', text)
        assert sorted(listed) == sorted(row.instance_id for row in rows), name


def test_a_report_is_the_commands_and_is_worked_out_once_per_change(site, get, monkeypatch):
    calls, report = [], reports.report
    monkeypatch.setattr(reports, "report", lambda *a, **k: calls.append(a) or report(*a, **k))
    site.submit("--name", "a", "--limit", 12)
    assert "nothing to compare yet" in get("/runs/a")
    site.work_off()
    text = get("/runs/a")
    assert (get("/runs/a"), len(calls)) == (text, 2)
    printed = site.iapctl("report", "a", "--format=json").json
    assert printed["verdict"] in text
    for one in printed["strategies"]:
        row = f'>{one["name"]}</th> <td class="n">{one["accuracy"] or 0:.1%}'
        assert (one["reason"] or row) in text
    assert "Fit the tuned" not in text and "Fit the tuned" in get("/runs/a?tuned=false")


def test_a_stopped_run_says_how_to_carry_on(site, get):
    site.submit("--name", "a", "--limit", 1)
    site.iapctl("cancel", "a")
    listing = get("/runs/a/questions?filter=unfinished")
    assert "<code>iapctl retry a</code>" in listing
    assert "It chooses once every prompt has a result" in get(links(listing)[0])


def test_without_labels_nothing_is_right_or_wrong(site, get, own_run):
    own_run(("question",), ("Why?",))
    site.work_off()
    listing = get("/runs/a/questions")
    assert "no gold labels" in listing and "Nobody right" not in listing
    question = get(links(listing)[0])
    assert "no gold label" in question and "card chosen" in question and "✗" not in question
    assert "still show the chosen answers" in get("/runs/a")


def test_a_sequential_run_shows_its_own_choice(site, get):
    site.submit("--name", "a", "--limit", 3, "--strategy", "iap-ss", "--threshold", 0)
    assert "no choice for this question yet" in get(links(get("/runs/a/questions"))[0])
    for _ in range(3):
        site.work_off()
        sequential.advance_runs(site.database)
    assert "This run is live: iap-ss" in get("/runs/a")
    listing = get("/runs/a/questions")
    assert "vote" not in listing
    question = get(links(listing)[0])
    assert "was the first to score above 0" in question and "has not needed" in question


def test_an_asked_question_shows_the_notes_on_its_calibration(site, get):
    site.submit("--name", "a", "--limit", 12)
    site.work_off()
    site.iapctl("calibrate", "a", "--name", "c")
    asked = asking.Question("Why?", strategy="iap-ss", calibration="c", system="Be brief.")
    name, notes = asking.start(site.lab, asked)
    text = re.sub("</?code>", "`", get(f"/runs/{name}"))
    assert notes and all(note in text for note in notes)


def test_an_import_without_text_keeps_its_flows(site, monkeypatch):
    site.submit("--name", "a", "--limit", 2)
    site.work_off()
    site.iapctl("export", "a", "--no-text", "--out", site.folder / "a")
    monkeypatch.setenv("IAP_DATABASE_URL", site.servers.new_database())
    site.iapctl("import", site.folder / "a")
    get = visitor(lab := Lab(Settings(), print))
    assert "Accuracy on 2 graded questions" in get("/runs/a")
    question = get(links(get("/runs/a/questions"))[0])
    assert "imported without text" in question and "Strongest: layer" in question
    assert "<form" not in question
    lab.database.close()


def test_a_wrong_address_gets_a_page_that_says_what_is_wrong(site, get, finished):
    question = links(get("/runs/a/questions"))[0]
    for path, status, message in (
        ("/nowhere", 404, "no page at /nowhere"),
        ("/runs/b%00", 404, "no run named"),
        ("/?page=0", 404, "from 1 to 1"),
        ("/?since=yesterday", 400, "<code>since</code>"),
        ("/?show=odd", 404, "Use one of: all, running"),
        ("/runs/a?score=log-od", 404, "Did you mean 'log-odds'?"),
        ("/runs/a/compare?with=b", 404, "no run named 'b'"),
        ("/runs/a/figures/flows.gif", 400, "no figure format"),
        ("/runs/a/figures/flows.csv?at=0123", 404, "no longer held"),
        ("/runs/a/questions?page=two", 400, "<code>page</code>"),
        ("/runs/a/questions?filter=odd", 404, "Use one of: all, disagree"),
        ("/runs/a/question", 400, "<code>id</code>"),
        ("/runs/a/question?id=%00", 404, "has no question"),
        (f"{question}&by=oracle", 404, "Use one of: iap-mv"),
        (f"{question}&prompt=77", 404, "no job for prompt 77"),
    ):
        assert message in get(path, status)
    client = TestClient(create_app(site.lab), "http://127.0.0.1")
    assert client.get("/api/nowhere", headers={"accept": "text/html"}).json()["detail"]
