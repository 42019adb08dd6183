"""A score works wherever the paper's does."""

import pytest
from fastapi.testclient import TestClient

import iapctl
from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.selector.service import create_app

BREVITY = "SELECT instance_id, prompt_id, -generated_tokens AS value FROM results WHERE run = '{}'"


@pytest.fixture
def scored(site):
    """The run `check` has the questions of `fit`, and 16 more."""
    for name, limit in (("fit", 14), ("check", 30)):
        site.submit("--name", name, "--limit", limit, "--measures", "flows,p-true")
    site.work_off()
    for name in ("fit", "check"):
        site.iapctl("scores", "add", name, "brevity", "--sql", BREVITY.format(name))
    return site


def rows(site, *arguments):
    report = site.iapctl("report", *arguments, "--untuned", "--format", "json").json
    return {one["name"]: one for one in report["strategies"]}


def test_selecting_by_a_score_agrees_with_sql_and_with_the_report(scored):
    made = scored.iapctl("select", "check", "--score", "brevity", "-k", 1, "--format", "json").json
    shortest = """
        SELECT DISTINCT ON (instance_id) instance_id, prompt_id FROM results
        WHERE run = 'check' AND answer IS NOT NULL ORDER BY 1, generated_tokens, prompt_id
    """
    assert made["strategy"] == "iap-mv:brevity"
    assert {c["instance_id"]: c["prompt_id"] for c in made["choices"]} == dict(scored.sql(shortest))
    for name in ("brevity", "p-true", "log-odds-sums"):
        result = iapctl.connect().select("check", score=name).result
        reported = rows(scored, "check", "--score", name)[f"iap-mv:{name}"]
        assert (result.accuracy, result.seconds) == (reported["accuracy"], reported["seconds"])


def test_a_calibration_carries_each_scores_threshold_to_reports_tables_and_figures(scored):
    iap = iapctl.connect()
    threshold = iap.calibrate("fit", "c").fitted.rule("iap-ss:brevity").threshold
    by_hand = iapctl.Overrides(threshold=-1e9 if threshold is None else threshold)
    made = iap.select("check", "iap-ss", calibration="c", score="brevity")
    assert made.questions == 16
    again = iap.select("check", "iap-ss:brevity", overrides=by_hand)
    assert [one.prompt_id for one in made.choices] == [one.prompt_id for one in again.choices]
    options = {"calibration": "c", "scores": "brevity"}
    curve = iap.figure("check", "calibration", **options)
    assert curve.data[curve.data.fitted].accuracy.item() == made.result.accuracy
    assert curve._repr_png_()[0].startswith(b"\x89PNG")
    assert "iap-mv:brevity" in iap.figure("check", "time", **options).data.strategy.tolist()
    table = scored.iapctl(
        *("report", "fit", "check", "--calibration", "check=c", "--score", "brevity"),
        *("--format", "markdown", "--row", "vote,iap-ss:brevity=Ours, at last"),
    ).out
    assert "| Ours, at last |" in table and "iap-mv" not in table
    assert "| questions | 14 | 16 |" in table and "Run check uses calibration c" in table


def test_a_misspelt_score_is_refused_with_those_that_the_run_has(scored, tmp_path):
    for command in (["report"], ["select"], ["compare", "fit"], ["plot", "--out", tmp_path]):
        said = scored.iapctl(*command, "check", "--score", "brevit", code=1).err
        assert "no score 'brevit'" in said and "brevity" in said


def test_http_adds_a_score_and_reports_with_it(scored):
    http = TestClient(create_app(scored.lab), base_url="http://localhost")
    keys = ("instance_id", "prompt_id", "value")
    values = [dict(zip(keys, row, strict=True)) for row in scored.sql(BREVITY.format("fit"))]
    assert http.post("/api/runs/fit/scores", json={"name": "same", "values": values}).is_success
    report = http.get("/api/runs/fit/report?score=same&score=brevity&tuned=false").json()
    found = {one["name"]: one["accuracy"] for one in report["strategies"]}
    assert found["iap-mv:same"] == found["iap-mv:brevity"] is not None
    assert (
        http.post("/api/runs/fit/scores", json={"name": "x", "values": "a.csv"}).status_code == 422
    )


@pytest.mark.parametrize("strategy", [["early-vote"], ["iap-ss:p-true", "--threshold", 0.7]])
def test_a_live_run_chooses_what_a_replay_does_with_fewer_jobs(scored, strategy):
    scored.submit("--name", "live", "--limit", 30, "--measures", "none", "--strategy", *strategy)
    for _ in range(10):
        scored.work_off()
        reconcile(scored.database, scored.lab.broker)
    live, replay = (
        scored.iapctl("select", run, "--strategy", *strategy, "--format", "json").json
        for run in ("live", "check")
    )
    assert live["choices"] == replay["choices"] and len(live["choices"]) == 30
    assert scored.value("SELECT count(*) FROM results WHERE run = 'live'") < 0.8 * 30 * 9


def test_a_users_own_score_cannot_run_live(scored):
    live = ("submit", "--task", "demo", "--strategy", "iap-ss:brevity", "--threshold", 1)
    assert "not a measure that a worker can compute" in scored.iapctl(*live, code=1).err


def test_compare_says_how_two_runs_differ(scored):
    scored.submit("--name", "other", "--limit", 14, "--prompts", "1-3", "--max-new-tokens", 9)
    scored.work_off()
    said = scored.iapctl("compare", "fit", "other", "--untuned").err
    assert "prompts (1,2,3,4,5,6,7,8,9 against 1,2,3)" in said and "(512 against 9)" in said
    assert "differ in" not in scored.iapctl("compare", "fit", "check", "--untuned").err
