"""Baselines in reports, comparisons, figures, prompt sets and exports."""

import csv

import pytest
from fastapi.testclient import TestClient

from orchestrator.selection.statistics import mcnemar
from orchestrator.selector.pages.outcomes import read_outcomes
from orchestrator.selector.service import create_app
from orchestrator.store import runs
from tests.baselines.test_searching import opro


def report(site, *arguments):
    return site.iapctl("report", *arguments, "--untuned", "--format", "json").json


def rows(found):
    return {one["name"]: one for one in found["strategies"]}


def get_run(site, name):
    with site.lab.database.snapshot() as connection:
        return runs.get_run(connection, name)


def submit(site, name, *options):
    site.iapctl("submit", "--task", "sums", "--name", name, *options)


@pytest.fixture
def before(site, hand, sums):
    """The report of the run `grid`, before the baselines `found` and `plan` were added."""
    sums()
    submit(site, "grid")
    alone = report(site, "grid")
    opro(site, "sums", "--name", "found")
    site.iapctl("baseline", "self-discover", "--task", "sums", "--name", "plan")
    return alone


def test_a_report_gains_the_baselines_and_changes_no_other_figure(site, before):
    after = report(site, "grid")
    assert after["strategies"][:-2] == before["strategies"]
    assert [(one["name"], one["questions"]) for one in after["strategies"][-2:]] == [
        ("opro", 32),
        ("self-discover", 37),
    ]
    row = rows(after)["opro"]
    assert row["tokens"] == rows(report(site, "found"))["opro"]["tokens"]
    assert row["tokens"] > row["search"]["tokens"] / 32 > 0

    site.iapctl("select", "grid", "--strategy", "iap-mv")
    won, lost = site.sql(
        """SELECT count(*) FILTER (WHERE r.correct > s.correct),
                  count(*) FILTER (WHERE r.correct < s.correct)
           FROM results r JOIN selections s USING (instance_id) WHERE r.run = 'found'"""
    )[0]
    paired = row["vs_iap_mv"]
    assert (paired["questions"], paired["won"], paired["lost"]) == (32, won, lost)
    assert paired["p_adjusted"] >= paired["p_value"] == mcnemar(won, lost)

    text = " ".join(site.iapctl("report", "grid", "--details").out.split())
    assert "opro is baseline found, graded on 32" in text and "Each baseline minus IAP" in text
    table = list(csv.DictReader(site.iapctl("report", "grid", "--format", "csv").out.splitlines()))
    assert (table[-2]["search_baseline"], table[-2]["questions"]) == ("found", "32")
    assert "opro has 32 questions" in site.iapctl("report", "grid", "--format", "markdown").out


def test_only_a_baseline_with_the_runs_settings_appears_unasked(site, before):
    submit(site, "brief", "--max-new-tokens", 9, "--prompts", "1,2")
    assert "opro" not in rows(report(site, "brief"))
    named = report(site, "brief", "--baseline", "found")
    assert "opro" in rows(named) and "self-discover" not in rows(named)
    assert any("differs from this run in its max_new_tokens" in note for note in named["notes"])
    opro(site, "sums", "--name", "few", "--limit", 4)
    assert rows(report(site, "grid"))["opro"]["search"]["baseline"] == "found"
    both = ("--baseline", "few", "--baseline", "found")
    assert "one row for each method" in site.iapctl("report", "grid", *both, code=1).err
    assert "Did you mean 'found'" in site.iapctl("report", "grid", "--baseline", "fond", code=1).err


def test_compare_pairs_a_baseline_with_every_strategy(site, before):
    paired = site.iapctl("compare", "grid", "found", "--untuned", "--format", "json").json
    row, own = rows(paired)["vote"], rows(report(site, "grid"))["opro"]
    assert (paired["questions"], row["second"]["tokens"]) == (32, own["tokens"])
    assert row["difference"]["difference"] == own["vs_vote"]["difference"]
    reverse = site.iapctl("compare", "found", "grid", "--untuned", "--format", "json").json
    assert rows(reverse)["vote"]["difference"]["won"] == row["difference"]["lost"]
    assert "self-discover" in site.iapctl("compare", "found", "plan").out


def test_the_search_and_its_cost_are_drawn(site, before, tmp_path):
    site.iapctl("plot", "found", "--out", tmp_path / "own", "--format", "svg")
    curve = list(csv.DictReader((tmp_path / "own" / "search.csv").read_text().splitlines()))
    scores = site.sql("SELECT accuracy FROM search_log WHERE stage = 'score' ORDER BY position")
    assert [float(row["accuracy"]) for row in curve] == [row.accuracy for row in scores]
    assert float(curve[-1]["best"]) == max(row.accuracy for row in scores)
    site.iapctl("plot", "grid", "--out", tmp_path, "--figure", "time", "--untuned")
    drawn = csv.DictReader((tmp_path / "time.csv").read_text().splitlines())
    seconds = {row["strategy"]: float(row["seconds"]) for row in drawn}
    assert seconds["opro"] == rows(report(site, "grid"))["opro"]["seconds"]


def test_the_service_shows_baselines_as_they_come_and_go(site, before):
    with TestClient(create_app(site.lab), base_url="http://localhost") as web:
        assert [one["name"] for one in web.get("/api/baselines").json()["items"]] == [
            "plan",
            "found",
        ]
        named = web.get("/api/runs/grid/report?tuned=false&baseline=plan").json()
        assert named["strategies"][-2]["name"] == "oracle"
        first = site.value("SELECT min(instance_id) FROM results WHERE run = 'found'")
        for page in ("", "/questions", f"/question?id={first}", "/figures?show=search"):
            assert web.get(f"/runs/found{page}").status_code == 200, page
        assert "opro is baseline found" in web.get("/runs/grid").text
        site.iapctl("delete", "found")
        assert "opro is baseline" not in web.get("/runs/grid").text


def adopt_all(site):
    listed = site.iapctl("prompt", "list", "--format", "json").json
    assert len(listed) == 11
    site.iapctl("baseline", "adopt", "found", "--top", 3)
    submit(site, "wider", "--prompts", "1,opro")


def test_adopted_prompts_are_never_graded_on_their_training_questions(site, before):
    adopt_all(site)
    site.iapctl("delete", "found")
    found = report(site, "wider")
    assert (found["complete"], found["questions"], len(found["jobs"])) == (40, 32, 5)
    assert any(
        "leave out 8 of the questions, because a baseline's" in note for note in found["notes"]
    )
    site.iapctl("select", "wider")
    nobody = read_outcomes(site.lab.database, get_run(site, "wider")).kept("nobody")
    assert nobody and all("wrong" in one.marks for one in nobody)
    assert site.value("SELECT count(*) FROM selections WHERE fitted_on") == 8
    site.iapctl("calibrate", "wider", "--name", "fit")
    assert site.value("SELECT questions FROM calibrations") == 32
    assert report(site, "grid")["questions"] == 40
    assert "ranks no prompts" in site.iapctl("baseline", "adopt", "plan", code=1).err


@pytest.mark.parametrize("options", [(), ("--no-text",)], ids=["full", "no text"])
def test_exports_carry_the_search(site, before, tmp_path, monkeypatch, options):
    adopt_all(site)
    names = ("found", "plan", "grid", "wider")
    ours = {name: report(site, name) for name in names}
    log = site.iapctl("baseline", "show", "found", "--inputs", "--format", "json").json["log"]
    for name in names:
        site.iapctl("export", name, "--out", tmp_path / name, *options)
    manifests = [(tmp_path / name / "_manifest.json").read_text() for name in names]
    assert ("How many is sum" in manifests[0]) == (not options)

    monkeypatch.setenv("IAP_DATABASE_URL", site.servers.new_database())
    for name in (*names, "found"):
        site.iapctl("import", tmp_path / name)
    for name in names[:3]:
        # Another lab may give a found prompt another id.
        assert report(site, name) | {"prompts": None} == ours[name] | {"prompts": None}
    assert report(site, "wider")["questions"] == 32
    theirs = site.iapctl("baseline", "show", "found", "--inputs", "--format", "json").json["log"]
    assert theirs == [one | dict.fromkeys(("text", "input") if options else ()) for one in log]
    site.iapctl("baseline", "show", "plan")
    site.iapctl("plot", "found", "--out", tmp_path / "figures", "--format", "svg")


def test_a_baseline_has_nothing_to_calibrate(site, before):
    assert "is a baseline" in site.iapctl("calibrate", "plan", "--name", "c", code=1).err
    assert "is a baseline" in site.iapctl("report", "plan", "--calibration", "c", code=1).err


def test_a_baseline_is_graded_by_a_runs_corrected_labels(site, before, tmp_path):
    ids = site.sql("SELECT DISTINCT instance_id FROM results WHERE run = 'grid'")
    file = tmp_path / "fixes.csv"
    file.write_text("id,answer\n" + "".join(f"{row.instance_id},2\n" for row in ids))
    site.iapctl("rescore", "grid", "--labels", file, "--name", "fixed")
    twos = site.value("SELECT count(*) FROM results WHERE run = 'found' AND answer = '2'")
    assert rows(report(site, "fixed"))["opro"]["accuracy"] == twos / 32
    assert rows(report(site, "grid"))["opro"]["accuracy"] != twos / 32
    for pair, side in ((("fixed", "found"), "second"), (("found", "fixed"), "first")):
        paired = site.iapctl("compare", *pair, "--untuned", "--format", "json").json
        assert rows(paired)["vote"][side]["accuracy"] == twos / 32


def test_a_baselines_subjects_have_its_accuracy(site, hand, tmp_path):
    file = tmp_path / "two.csv"
    lines = (f"How many is sum {n}?,2,{'odd' if n % 2 else 'even'}\n" for n in range(12))
    file.write_text("question,answer,subject\n" + "".join(lines))
    site.iapctl("task", "add", "two", file)
    site.iapctl("baseline", "self-discover", "--task", "two", "--name", "plan")
    table = site.iapctl("report", "plan", "--details").out.partition("Subjects")[2]
    assert "self-discover" in table and "%" in table
    with TestClient(create_app(site.lab), base_url="http://localhost") as web:
        assert ">self-discover</th>" in web.get("/runs/plan").text.partition("Subjects<")[2]


def test_a_search_inherits_its_starts_training_and_changes_no_earlier_report(site, before):
    adopt_all(site)
    earlier = report(site, "wider", "--baseline", "found")
    start, trained = site.sql("SELECT prompt, training_ids FROM baselines WHERE name = 'found'")[0]
    opro(site, "sums", "--name", "heir", "--seed", 1, "--start", start, "--steps", 12)
    graded = {row[0] for row in site.sql("SELECT instance_id FROM results WHERE run = 'heir'")}
    assert 24 <= len(graded) < 32 and not graded & set(trained)
    again = """
        SELECT FROM search_log JOIN results ON text = prompt AND run = 'wider'
        WHERE baseline = 'heir' AND stage = 'score' AND step > 0
    """
    assert site.sql(again) and report(site, "wider", "--baseline", "found") == earlier
