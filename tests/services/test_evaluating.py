"""`evaluate`: the report for a table of answers, with no servers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import iapctl
from tests.harness import ROOT
from tests.selection.grids import by_name


@pytest.fixture
def frame():
    """Forty questions, three prompts and two samples. `reward` mostly knows the right answer."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(40), (1, 2, 8), (0, 1)])
    rows = index.to_frame(index=False, name=["question", "prompt", "sample"])
    rows["gold"] = rows.question + 50
    rows["answer"] = (rows.gold + rng.choice([0, 0, 1, 2], len(rows))).where(rows.index % 17 > 0)
    rows["tokens"] = rng.integers(10, 99, len(rows))
    rows["reward"] = (2 * (rows.answer == rows.gold) + rng.normal(size=len(rows))).round(4)
    return rows


def figures(report):
    return [
        (one.name, one.accuracy, one.ci_low, one.tokens, one.reason) for one in report.strategies
    ]


def test_its_figures_are_those_of_plain_pandas(frame):
    report = iapctl.evaluate(frame)
    rows = by_name(report)
    frame["right"] = frame.answer == frame.gold
    tried = frame.sort_values(["question", "sample", "prompt"]).dropna(subset="answer")

    def accuracy(jobs):
        winners = jobs.groupby("question").answer.agg(
            lambda own: own.value_counts(sort=False).idxmax()
        )
        return (winners == winners.index + 50).mean()

    assert rows["vote"].accuracy == accuracy(tried)
    best = tried.sort_values("reward", ascending=False).groupby("question").head(3)
    assert rows["iap-mv:reward"].accuracy == accuracy(best)
    assert rows["self-consistency"].accuracy == accuracy(tried[tried.prompt == 1])
    assert rows["prompt-8"].accuracy == frame.query("prompt == 8 and sample == 0").right.mean()
    assert rows["vote"].tokens == pytest.approx(frame.tokens.sum() / 40)
    assert rows["learned-mv"].accuracy > rows["vote"].accuracy
    assert "probability" in rows["weighted-vote"].reason and "flows" in rows["iap-mv"].reason
    assert report.verdict.startswith("iap-mv:reward helped")
    assert figures(iapctl.evaluate(frame)) == figures(report), "a grade is never taken as a score"


def test_the_same_table_gives_the_same_report_however_it_is_saved(frame, tmp_path):
    expected = figures(iapctl.evaluate(frame, tuned=False))
    shuffled = frame.sample(frac=1, random_state=0).rename(columns={"gold": "Gold "})
    shuffled.to_csv(tmp_path / "index.csv", encoding="utf-8-sig", lineterminator="\r\n")
    shuffled.to_csv(tmp_path / "semicolons.csv", sep=";", decimal=",", index=False)
    shuffled.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    shuffled.assign(sample=shuffled["sample"] + 1).to_parquet(tmp_path / "from-one.parquet")
    for path in tmp_path.iterdir():
        assert figures(iapctl.evaluate(path, tuned=False)) == expected, path.name


def test_prompts_may_be_texts_which_a_table_can_show(frame):
    frame["prompt"] = frame.prompt.map({1: "Think.", 2: "100% sure & true", 8: "Go"})
    report = iapctl.evaluate(frame, scores=[], tuned=False, name="mine")
    table = iapctl.latex(report, rows=["prompts", "vote"], prompt_text=True)
    assert "Strategy & mine" in table and r"100\% sure \& true &" in table
    assert report.headline == "vote"


def test_two_tables_that_order_their_prompts_differently_share_rows_by_text():
    rows = [("q", "good", "A", "A"), ("q", "bad", "B", "A")]
    frames = (
        pd.DataFrame(one, columns=["question", "prompt", "answer", "gold"])
        for one in (rows, rows[::-1])
    )
    table = iapctl.markdown(list(map(iapctl.evaluate, frames)), rows="prompts", prompt_text=True)
    assert [line.count("100.0**") for line in table.splitlines() if "good" in line] == [2]


def test_grades_and_settings_are_not_taken_as_scores(frame):
    frame = frame.assign(passed=1 * (frame.answer == frame.gold), temperature=0.7, p_correct=0.0)
    frame = frame.assign(level=frame.question % 3, row_id=frame.index, p_sure=frame.reward / 9)
    report = iapctl.evaluate(frame, tuned=False, by="Level")
    assert report.measures == ("reward", "p_sure") and len(report.subjects) == 3
    assert "may hold grades, and were not taken as scores: passed" in report.notes[1]


def test_answers_that_differ_only_in_spelling_are_pointed_out():
    answers = ["Paris", "paris.", "PARIS", "Rome"]
    frame = pd.DataFrame({"question": "q", "sample": range(4), "answer": answers, "gold": "Paris"})
    note = iapctl.evaluate(frame).notes[0]
    assert "2 of the answers as wrong, such as 'paris.' against 'Paris'" in note
    assert by_name(iapctl.evaluate(frame, kind="text"))["random"].accuracy == 0.75


def test_a_kind_grades_and_votes_by_value():
    answers = [r"\frac{1}{2}", "3", "3", "0.5", r"\dfrac12"]
    frame = pd.DataFrame({"question": "q", "sample": range(5), "answer": answers, "gold": "1/2"})
    assert by_name(iapctl.evaluate(frame, kind="math"))["vote"].accuracy == 1
    assert "--kind" in iapctl.evaluate(frame).notes[0]


def test_questions_that_lack_a_row_or_a_label_are_not_graded(frame):
    frame.loc[frame.question == 3, "gold"] = None
    frame.loc[(frame.question == 4) & (frame.prompt > 1), "gold"] = None
    extra = frame.tail(1).assign(sample=2)
    report = iapctl.evaluate(pd.concat([frame.drop(index=0), extra]), tuned=False)
    assert (report.questions, report.complete, report.instances) == (38, 39, 40)
    assert (
        "1 of the questions, because they lack" in report.notes[0]
        and "1 of the rows" in report.notes[1]
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop(columns="gold"), {}, "no column gold"),
        (lambda f: f.drop(columns=["prompt", "sample"]), {}, "no column prompt or sample"),
        (lambda f: f.drop(columns="sample"), {}, "row 2.*already has a row"),
        (lambda f: f.assign(gold=f.gold + f["sample"]), {}, "row 2.*differs from '50'"),
        (lambda f: f.assign(tokens=-f.tokens), {}, "row 1.*cannot be below 0"),
        (lambda f: f.assign(logprob=0.5), {}, "cannot be above 0"),
        (lambda f: f.assign(prompt=f.index), {}, "none of its questions has a row for each"),
        (lambda f: f.head(0), {}, "no rows"),
        (lambda f: f, {"scores": "rewards"}, "no column 'rewards'.*reward"),
        (lambda f: f, {"scores": "gold"}, "cannot be a score"),
        (lambda f: f.assign(reward=np.inf), {}, "infinite"),
        (lambda f: f, {"scores": "log-odds"}, "no score 'log-odds'"),
        (lambda f: f, {"kind": "fraction"}, "kind"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(frame, change, options, message):
    with pytest.raises(iapctl.IapError, match=message):
        iapctl.evaluate(change(frame), **options)


def test_the_command_starts_no_server_and_needs_no_costs(frame, tmp_path):
    frame.drop(columns="tokens").to_csv(tmp_path / "answers.csv", index=False)
    environment = os.environ | {"IAP_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-m", "cli", "evaluate", tmp_path / "answers.csv", "--untuned"]
    printed = [
        subprocess.run([*command, *more], env=environment, capture_output=True, check=True).stdout
        for more in (["--details"], ["--format", "json"])
    ]
    assert b"early-vote" in printed[0] and b"None" not in printed[0]
    assert json.loads(printed[1])["questions"] == 40 and not (tmp_path / "home").exists()


def test_a_runs_results_give_its_own_report(site):
    site.submit("--name", "run", "--limit", 20)
    site.work_off()
    iap = iapctl.connect()
    own, again = by_name(iap.report("run")), by_name(iapctl.evaluate(iap.results("run")))
    assert list(again) == list(own) and again["vote"].seconds == pytest.approx(own["vote"].seconds)
    for name in ("prompt-4", "best-in-hindsight", "vote", "weighted-vote", "early-vote", "iap-mv"):
        assert (again[name].accuracy, again[name].tokens) == (own[name].accuracy, own[name].tokens)


@pytest.mark.parametrize("file", ["qwen2.5-7b-gpqa.csv", "qwen3-14b-math500.csv"])
def test_early_vote_meets_its_target_on_published_samples(file):
    path = Path(ROOT.parent / "shared/data/samples" / file)
    if not path.exists():
        pytest.skip("The published samples are third-party data, and are not in the repository.")
    rows = by_name(iapctl.evaluate(path, tuned=False))
    assert rows["early-vote"].accuracy >= rows["vote"].accuracy - 0.015
    assert rows["early-vote"].tokens <= rows["vote"].tokens / 3
