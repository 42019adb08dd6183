"""The client's methods give what their commands give."""

import io
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import iapctl
from iapctl import IapError, NotFound, Opro


def test_a_data_frame_makes_the_task_that_its_file_makes(site, iap, tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["a", "b", "c"],
            "question": ["Which is blue?", "Which is green?", "Which is hot?"],
            "choices": [np.array(["sky", "grass", "sun"])] * 3,
            "answer": pd.array(["sky", "grass", None], dtype="string"),
            "weight": np.array([0.1, 2, np.nan], dtype=np.float32),
            "level": pd.array([1, None, 3], dtype="Int64"),
            "when": pd.to_datetime(["2020-01-02", None, "2021-03-04"]),
        }
    )
    frame.to_parquet(file := tmp_path / "quiz.parquet")
    tried = iap.add_task("quiz", frame, dry_run=True)
    assert (tried.version, tried.understood.labelled) == (None, 2)
    assert "quiz" not in {one.task for one in iap.tasks()}
    assert iap.add_task("quiz", frame).outcome == "added"
    assert iap.add_task("quiz", frame.set_index("id")).outcome == "unchanged"
    assert iap.add_task("quiz", file).outcome == "unchanged"
    assert [(one.id, one.gold) for one in iap.task("quiz")] == [("a", "A"), ("b", "B"), ("c", None)]
    assert iap.add_task("quiz", frame, ignore_column="weight").version == 2
    assert "weight" in iap.task("quiz@1")[0].metadata.keys() - iap.task("quiz")[0].metadata.keys()
    listed = site.iapctl("task", "list", "--all", "--format=json").json
    assert list(map(asdict, iap.tasks(old_versions=True))) == listed


def test_bad_rows_and_options_are_explained(iap, said):
    rows = [{"question": "1 + 1?", "answer": 2}, {"question": "", "answer": 3}]
    for source, options, message in (
        (rows, {}, "row 2"),
        ([], {}, "no questions"),
        (rows[0], {}, "a dictionary for each row"),
        (rows, {"answer_colum": "x"}, "answer_column"),
        (rows, {"sheet": "x"}, "is for a file"),
        (rows, {"config": "x"}, "Hugging Face"),
        (pd.DataFrame([["a", "b"]], columns=["question"] * 2), {}, "two columns"),
    ):
        with pytest.raises(IapError, match=message):
            iap.add_task("quiz", source, **options)
    assert iap.add_task("quiz", rows, skip_bad_rows=True).understood.questions == 1
    assert said[0].startswith("Left out row 2")


def test_prompts_and_their_sets(site, iap, tmp_path):
    (one,) = iap.add_prompts("Check it twice.", group="Mine")
    (file := tmp_path / "prompts.txt").write_text("Check it twice.\nBe brief.\n")
    again, other = iap.add_prompts(file=file)
    assert (one.new, one.group, again.id, again.new, other.new) == (
        True,
        "mine",
        one.id,
        False,
        True,
    )
    assert iap.set_prompts("few", [np.int64(8), "mine"]).prompt_ids == [8, one.id]
    assert [each.name for each in iap.prompt_sets()] == ["paper", "few"]
    listed = site.iapctl("prompt", "list", "few", "--format=json").json
    assert list(map(asdict, iap.prompts("few"))) == listed
    for texts in (None, [], [1], file):
        with pytest.raises(IapError, match="Give either"):
            iap.add_prompts(texts)


def test_dry_runs_count_as_the_commands_do_and_store_nothing(site, iap, sums):
    sums(train=12)
    flags = ("--dry-run", "--format=json", "--task=sums", "--limit=3")
    printed = site.iapctl("submit", *flags).json
    assert printed == {"run": None, **asdict(iap.preview("sums", limit=3))}
    printed = site.iapctl("baseline", "opro", *flags, "--steps=2").json
    assert printed == asdict(iap.preview_baseline(Opro(steps=2), "sums", limit=3))
    assert len(iap.preview_many(["sums", "demo"], seed=range(2), limit=1)) == 4
    assert not iap.runs() and not iap.baselines()

    iap.submit("demo", name="s-seed1")
    with pytest.raises(IapError, match="already a run"):
        iap.submit_many("sums", seed=[0, 1], name="s")
    made = iap.submit_many("sums", seed=[0, 1], name="t", limit=1)
    assert [one.name for one in made] == ["t-seed0", "t-seed1"] and len(iap.runs()) == 3


def test_looking_after_a_run(site, iap):
    iap.submit("demo", name="a", limit=1)
    assert iap.pause("a").state == "paused" and not iap.overview().queues
    assert iap.resume("a").state == "queued" and iap.overview().queues[0].jobs == 9
    assert iap.set_priority("a", 5).priority == 5
    with pytest.raises(IapError, match="out of range"):
        iap.set_priority("a", 10**10)
    assert not iap.doctor().ok  # No worker serves the run.
    site.work_off()
    assert iap.doctor().ok and iap.prune() == 0
    site.sql("UPDATE ledger.runs SET owner = 'second'")
    with pytest.raises(IapError, match="belongs to second"):
        iap.delete("a")
    iap.delete("a", yes=True)
    assert [one.results for one in iap.preview_prune()] == [9] and iap.prune() == 9
    assert not iap.runs() and not site.sql("SELECT FROM ledger.jobs")


def test_rescoring_with_a_dictionary_of_labels(iap, sums, site):
    iap.submit(sums(test=2), name="a")
    site.work_off()
    first, second = (one.id for one in iap.task("sums"))
    labels = {first: 7, second: None}
    tried = iap.rescore("a", labels=labels, dry_run=True)
    assert tried.run is None and len(iap.runs()) == 1
    assert {one.instance_id: one.new for one in tried.changes} == {first: "7", second: None}
    made = iap.rescore("a", labels=labels, name="b")
    assert (made.run, made.changes, made.new_jobs) == ("b", tried.changes, 0)
    assert made.right_before == iap.results("a").correct.sum()
    assert made.right_now == iap.results("b").correct.sum()
    assert iap.results("b").correct.isna().sum() == 9


def test_plots_and_tables_are_the_commands(site, iap, done, tmp_path, said):
    flags = ("--figure=time", "--format=png", "--untuned")
    site.iapctl("plot", done, "--out", tmp_path / "cli", *flags)
    made = iap.plot(done, tmp_path / "own", figures=["time", "search"], formats="png", tuned=False)
    assert [one.name for one in made.files] == ["time.png", "time.csv"]
    assert all(one.read_bytes() == (tmp_path / "cli" / one.name).read_bytes() for one in made.files)
    assert list(made.skipped) == ["search"] and not made.whole and "Skipped search" in said[-1]

    figure = iap.figure(done, "time", tuned=False)
    assert figure._repr_png_()[0] == made.files[0].read_bytes()
    saved = pd.read_csv(io.BytesIO(figure.save(tmp_path / "new/time.csv").read_bytes()))
    pd.testing.assert_frame_equal(figure.data, saved)
    paper, odds = (iap.figure(done, "heads", log_odds=one).data for one in (False, True))
    assert not paper.equals(odds)
    with pytest.raises(IapError, match="no figure format 'gif'"):
        figure.save(tmp_path / "time.gif")
    with pytest.raises(NotFound, match="no figure named"):
        iap.figure(done, "times")
    printed = site.iapctl("report", done, "--untuned", "--format=latex").out
    assert iapctl.latex(iap.report(done, tuned=False)) + "\n" == printed


def test_an_experiment_with_its_search_and_its_exports(
    site, iap, sums, hand, tmp_path, monkeypatch
):
    monkeypatch.setattr("orchestrator.services.experiment.writing._draw", lambda *_: None)
    sums(test=6, train=6)
    (config := tmp_path / "trial.toml").write_text(
        'baselines = ["opro"]\n[tasks]\nsums = {}\n[opro]\nsteps = 1\nproposals = 2\n'
    )
    model = str(site.model)
    forecasts = iap.preview_experiment(config, models=model)
    assert [one.run for one in forecasts] == ["trial-sums", "trial-sums-opro"]
    assert forecasts[0].to_do == 54 and not iap.runs()
    with pytest.raises(IapError, match="how to export"):
        iap.experiment(config, models=model, pool_heads=True)

    made = iap.experiment(config, tmp_path / "out", models=model, export=True)
    assert made.finished and made.reports[0].questions == 6
    assert json.loads((made.folder / "reports.json").read_text())[0]["run"] == "trial-sums"
    log = iap.search("trial-sums-opro").log
    (best,) = iap.adopt("trial-sums-opro", top=1)
    assert best.training_accuracy == max(one.accuracy or 0 for one in log)

    for name in ("trial-sums", "trial-sums-opro"):
        iap.delete(name)
    asked = len(hand.requests)
    again = iap.experiment(
        config, tmp_path / "again", models=model, from_exports=made.folder / "exports"
    )
    assert again.finished and len(hand.requests) == asked
    assert again.reports[0].strategies[0].accuracy == made.reports[0].strategies[0].accuracy
