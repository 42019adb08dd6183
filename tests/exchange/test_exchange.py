"""A run leaves one lab and arrives whole in another."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from benchmarks import standin
from benchmarks.generated import fill
from tests.harness import HandWorker

VERSION_1 = Path(__file__).with_name("export-v1")
TEXT = {"question", "rationale", "output", "token_ids", "token_logprobs", "top_tokens"}


def finished(site, name="a", *options, limit=4, invent=None):
    site.submit("--name", name, "--limit", limit, *options)
    site.work_off(invent)


def export(site, *options, name="a", to="out"):
    site.iapctl("export", name, "--out", site.folder / to, *options)
    return site.folder / to


def everything(site, run="a", without=()):
    """All that the views show of a run, but for ids."""
    rows = site.sql(
        """
        SELECT to_jsonb(r) || coalesce(to_jsonb(f), '{}') || to_jsonb(o) FROM results r
        JOIN ledger.outputs o USING (job_id) LEFT JOIN ledger.flows f USING (job_id)
        WHERE run = :run ORDER BY instance_id, prompt
        """,
        run=run,
    )
    dropped = {"job_id", "run", *without}
    return [{key: value for key, value in row.items() if key not in dropped} for (row,) in rows]


def report(site, run="a"):
    return site.iapctl("report", run, "--format", "json").json


def test_a_round_trip_is_exact_and_can_be_repeated(site, move):
    run = fill(site.database, "a", questions=40, layers=3, heads=2)  # more than one row group
    before, folder = (everything(site), report(site)), export(site)
    assert "Nothing changed" in site.iapctl("import", folder).err
    move()
    assert f"{run.items} results added" in site.iapctl("import", folder).err
    assert (everything(site), report(site)) == before
    assert "Nothing changed" in site.iapctl("import", folder).err
    assert site.value("SELECT count(*) FROM results") == run.items
    again = export(site, to="again")
    assert (again / "results.parquet").read_bytes() == (folder / "results.parquet").read_bytes()


def test_pandas_reads_the_folder_and_finds_what_the_views_show(site):
    finished(site)
    frame = pd.read_parquet(export(site))
    query = "SELECT instance_id, prompt_id, job_id, score, rationale FROM results WHERE score > 0"
    for instance, prompt, job, score, rationale in site.sql(query)[:5]:
        row = frame.set_index(["instance_id", "prompt_id"]).loc[instance, prompt]
        assert (row.score, row.rationale) == (score, rationale)
        head = "SELECT i_qr FROM head_flows WHERE (job_id, layer, head) = (:job, 2, 1)"
        assert float(row.head_odds_qr.reshape(3, 2)[2, 1]) * row.doubt == site.value(head, job=job)


def test_the_manifests_command_submits_the_same_jobs_and_reuses_the_import(site, move):
    finished(site, "a", "--seed", 5, "--prompts", "9,2", "--max-new-tokens", 30)
    before, folder = everything(site), export(site)
    move()
    site.iapctl("import", folder)
    command = shlex.split(json.loads((folder / "_manifest.json").read_text())["submit"])
    counts = site.iapctl(*command[1:], "--name", "b", "--detach", "--format", "json").json
    assert (counts["stored"], counts["new"]) == (8, 0)
    assert everything(site, "b") == everything(site) == before


def test_prompts_are_matched_by_text_where_their_ids_differ(site, move):
    site.sql("INSERT INTO ledger.prompts (text) VALUES ('Theirs.')")
    finished(site, "a", "--prompts", "101,1")
    before, folder = everything(site, without=["prompt_id"]), export(site)
    move()
    site.sql("INSERT INTO ledger.prompts (text) VALUES ('Ours.')")
    said = site.iapctl("import", folder).err
    assert "prompt 101 is prompt 102 here" in said and "--prompts=102,1" in said
    assert everything(site, without=["prompt_id"]) == before


def test_a_taken_name_is_refused_and_equal_results_are_shared(site, move):
    finished(site)
    folder = export(site)
    move()
    finished(site, limit=2)
    assert "--name" in site.iapctl("import", folder, code=1).err
    assert "18 results added, 18 already" in site.iapctl("import", folder, "--name", "b").err
    assert site.value("SELECT count(*) FROM ledger.outputs") == 36


def test_where_two_labs_results_differ_each_run_keeps_its_own(site, move):
    def otherwise(request):
        return standin.invent(replace(request, prompt=request.prompt + "!"), standin.Behaviour())

    finished(site)
    theirs, folder = everything(site), export(site)
    move()
    finished(site, invent=otherwise)
    ours = everything(site)
    site.iapctl("import", folder, code=1)
    assert "another result for 36 jobs" in site.iapctl("import", folder, "--name", "b").err
    site.submit("--name", "c", "--limit", 4)
    assert everything(site, "b") == theirs != ours == everything(site) == everything(site, "c")


def test_imported_results_finish_the_labs_waiting_jobs_and_fence_their_worker(site, move):
    finished(site)
    theirs, folder = everything(site), export(site)
    move()
    site.submit("--name", "ours", "--limit", 4)
    worker = HandWorker(site)
    message = worker.collect()[0]
    held = worker.claim(message)
    site.iapctl("import", folder)
    assert held and worker.store(message, held) == 0
    assert everything(site, "ours") == theirs
    assert site.value("SELECT count(*) FROM ledger.backlog") == 0
    assert site.submit("--limit", 4)["stored"] == 36


@pytest.fixture
def unfinished(site):
    """Run a, with a few results, one failure and the rest queued."""
    site.submit("--name", "a", "--limit", 8)
    worker = HandWorker(site)
    message = worker.collect()[0]
    failing, *others = worker.claim(message)
    worker.store(message, others)
    worker.fail(message, [failing], "It broke.")
    return len(others)


def test_an_unfinished_run_waits_for_a_retry(site, move, unfinished):
    folder = export(site)
    move()
    assert "iapctl retry a" in site.iapctl("import", folder).err
    counts = "SELECT items, done, failed FROM runs"
    site.work_off()
    assert site.sql(counts) == [(72, unfinished, 1)]
    assert site.sql("SELECT run, error FROM failures") == [("a", "It broke.")]
    site.iapctl("retry", "a")
    site.work_off()
    assert site.sql(counts) == [(72, 72, 0)]
    assert "Nothing changed" in site.iapctl("import", folder).err


def test_no_job_is_ever_queued_without_its_question(site, move, unfinished):
    folder = export(site, "--no-text")
    move()
    site.iapctl("import", folder)
    site.iapctl("retry", "a")
    assert site.sql("SELECT state::text, count(*) FROM ledger.jobs GROUP BY 1") == [
        ("done", unfinished)
    ]


def test_without_text_reports_are_equal_and_nothing_stands_in_for_a_full_result(site, move):
    finished(site, limit=30)
    scores, reported = everything(site, without=TEXT), report(site)
    whole, full, folder = everything(site), export(site, to="full"), export(site, "--no-text")
    frame = pd.read_parquet(folder)
    assert not (TEXT | {"choices", "error"}) & set(frame.columns)
    move()
    site.iapctl("import", folder)
    assert "Nothing changed" in site.iapctl("import", folder).err
    assert (everything(site, without=TEXT), report(site)) == (scores, reported)
    assert {row[name] for row in everything(site) for name in TEXT} == {None}
    assert site.sql("SELECT has_text FROM runs") == [(False,)]
    site.iapctl("show", "a", frame.instance_id[0])
    assert "--no-text" in site.iapctl("export", "a", "--out", site.folder / "x", code=1).err
    site.iapctl("submit", "--task", "demo", "--limit", 30, "--name", "a", "--detach", code=1)
    site.iapctl("import", full, code=1)
    assert site.submit("--name", "b", "--limit", 30)["stored"] == 0
    site.work_off()
    assert everything(site, "b", ["stored_at"]) == [
        {key: value for key, value in row.items() if key != "stored_at"} for row in whole
    ]
    passed_on = export(site, "--no-text", to="passed-on")
    assert "0 results added" in site.iapctl("import", passed_on, "--name", "c").err


def test_pooling_heads_keeps_the_layers_in_a_fraction_of_the_space(site, move):
    fill(site.database, "a", questions=10, layers=24, heads=32)
    heads = ["heads", "head_qp", "head_qr", "head_pr", *TEXT]
    before = everything(site, without=heads)
    site.iapctl("export", "a", "--out", site.folder / "x", "--pool-heads", code=1)
    folder = export(site, "--no-text", "--pool-heads")
    assert (folder / "results.parquet").stat().st_size < 90 * 1000
    move()
    site.iapctl("import", folder)
    assert everything(site, without=heads) == before
    assert site.value("SELECT max(head) FROM head_flows") == 0


def test_a_rescored_item_keeps_its_own_answer(site, move):
    finished(site)
    site.sql("UPDATE ledger.items SET answer = 'reread' WHERE position = 3")
    folder = export(site)
    move()
    site.iapctl("import", folder)
    assert site.sql("SELECT position FROM ledger.items WHERE answer = 'reread'") == [(3,)]
    assert not site.sql("SELECT FROM ledger.outputs WHERE answer = 'reread'")


@pytest.mark.parametrize("fitted", [False, True])
def test_a_live_run_arrives_with_its_strategy_and_its_choices(site, move, fitted):
    def choices():
        query = """
            SELECT to_jsonb(s) - 'selection_id' - 'job_id', r.rationale FROM selections s
            LEFT JOIN results r USING (run, instance_id, job_id) ORDER BY instance_id
        """
        return site.sql(query)

    finished(site, "pilot", limit=36 if fitted else 12)  # The live run finds its jobs done.
    if fitted:
        site.iapctl("calibrate", "pilot", "--name", "c")
    rule = ("--calibration", "c") if fitted else ("--threshold", 2e-5)
    finished(site, "a", "--strategy", "iap-ss", *rule, limit=12)
    before, folder = (everything(site), choices(), report(site)), export(site)
    assert len(before[1]) == 12 and len(before[0]) < 12 * 9
    move()
    assert "--strategy=iap-ss" in site.iapctl("import", folder).err
    assert (everything(site), choices(), report(site)) == before


def test_an_export_overwrites_nothing_and_leaves_no_scraps(site):
    finished(site, limit=1)
    (site.folder / "out").mkdir()
    folder = export(site)
    for taken in (folder, folder / "results.parquet"):
        assert "already exists" in site.iapctl("export", "a", "--out", taken, code=1).err
    site.iapctl("export", "a", "--out", folder / "results.parquet" / "below", code=1)
    site.iapctl("export", "absent", "--out", site.folder / "absent", code=1)
    assert sorted(path.name for path in site.folder.iterdir()) == ["model", "out"]


@pytest.mark.parametrize(("kind", "rationales"), [("full", 6), ("no-text", 0)])
def test_version_1_of_the_format_still_opens(site, kind, rationales):
    """Never regenerate these files: they stand for exports that are out in the world."""
    site.iapctl("import", VERSION_1 / kind)
    frame = pd.read_parquet(VERSION_1 / kind)
    query = "SELECT count(*), count(rationale), max(score), sum(correct::int) FROM results"
    assert site.sql(query) == [(6, rationales, frame.score.max(), frame.correct.sum())]
    assert site.value("SELECT count(*) FROM head_flows") == 6 * frame.score.count()
    assert report(site, "fixture")["questions"] == 2


def test_version_2_of_the_format_still_opens(site):
    """Nor these: a baseline, and a run with a prompt that it found."""
    for name in ("searched", "adopted"):
        site.iapctl("import", VERSION_1.with_name("export-v2") / name)
    (row,) = report(site, "searched")["strategies"]
    assert (row["name"], row["questions"], row["search"]["jobs"]) == ("opro", 2, 5)
    assert site.value("SELECT count(input) FROM search_log") == 2
    adopted = report(site, "adopted")
    assert (adopted["complete"], adopted["questions"]) == (4, 2)
    assert site.value("SELECT max(saliency_seconds) FROM results") > 0
