"""The results page says what its exports give."""

import pandas as pd

import iapctl
from benchmarks import confirmation
from tests.harness import ROOT
from tests.selection.grids import by_name

EXPORTS = ROOT / "docs/results"
PAGE = ROOT / "docs/results.md"
# The exports keep neither single heads nor hidden states, which these rows need.
UNCHECKED = ("tuned", "learned", "Figure 5")


def rows(text):
    lines = (line for line in text.splitlines() if line.startswith("|"))
    return {line for line in lines if not any(word in line for word in UNCHECKED)}


def test_the_tables_follow_from_the_exports(site, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.services.experiment.writing._draw", lambda *_: None)
    site.iapctl("experiment", EXPORTS / "confirm.toml", "--from", EXPORTS, "--out", tmp_path)
    found = rows(confirmation.tables(["confirm-svamp", "confirm-csqa"]))
    assert len(found) > 12 and found <= rows(PAGE.read_text(encoding="utf-8"))
    claims = (rows((one / "claims.md").read_text(encoding="utf-8")) for one in (tmp_path, EXPORTS))
    assert next(claims) == next(claims)


def test_the_early_votes_figures_on_the_smaller_model_follow_from_the_exports():
    columns = ["instance_id", "prompt_id", "answer", "gold", "generated_tokens"]
    folders = [*EXPORTS.glob("fresh-360m-*"), *EXPORTS.glob("pilot-*")]
    parts = {one.name: pd.read_parquet(one, columns=columns) for one in folders}
    jobs = pd.concat(part.assign(instance_id=run + part.instance_id) for run, part in parts.items())
    found = by_name(iapctl.evaluate(jobs, tuned=False))
    gain, share = found["early-vote"].vs_vote, found["early-vote"].tokens / found["vote"].tokens
    points = f"{100 * gain.difference:+.1f} ({100 * gain.ci_low:+.1f}, {100 * gain.ci_high:+.1f})"
    assert f"| {gain.questions} | {points} | {share:.0%} |" in PAGE.read_text(encoding="utf-8")
