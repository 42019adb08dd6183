"""Judges the hypotheses of docs/results/hypotheses.md, on runs that each have a calibration.

python -m benchmarks.confirmation RUN...

A run's calibration is the one named RUN-fit, as `iapctl experiment` makes it.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from cli.terminal import open_lab
from orchestrator.errors import IapError
from orchestrator.reporting.reports import Report, report
from orchestrator.reporting.typesetting import markdown_row
from orchestrator.selection import Comparison, StrategyResult
from orchestrator.selection.statistics import ALPHA, holm, pooled

SCORE = "log-odds-sums"
_SHOWN = (
    *("best-in-hindsight", "vote", "weighted-vote", "early-vote", "iap-ss", "iap-mv"),
    *(f"iap-mv:{SCORE}", "iap-mv-tuned", "learned-ss", "learned-mv", "oracle"),
)


def _row(one: Report, name: str) -> StrategyResult:
    found = next(each for each in one.strategies if each.name == name)
    if found.reason:
        raise IapError(f"In run {one.run}, {name} {found.reason}.")
    return found


def _mean(reports: Sequence[Report], name: str, figure: str) -> float:
    values = [getattr(_row(one, name), figure) for one in reports]
    return float(np.average(values, weights=[one.questions for one in reports]))


def _pooled(reports: Sequence[Report], name: str, control: str) -> Comparison:
    return pooled([paired for one in reports if (paired := _row(one, name).versus(control))])


def _points(one: Comparison) -> str:
    return f"{100 * one.difference:+.1f} ({100 * one.ci_low:+.1f}, {100 * one.ci_high:+.1f})"


def hypotheses(reports: Sequence[Report]) -> Iterator[Sequence[str]]:
    pairs = {
        "weighted-vote beats vote": ("weighted-vote", "vote"),
        "learned-mv beats vote": ("learned-mv", "vote"),
        "iap-mv beats the best prompt": ("iap-mv", "best-in-hindsight"),
        "iap-mv loses to vote": ("iap-mv", "vote"),
        f"{SCORE} beats the paper's score": (f"iap-mv:{SCORE}", "iap-mv"),
        "Flows add to learned-mv": ("learned-mv", "no-flows"),
    }
    tests = [_pooled(reports, *pair) for pair in pairs.values()]
    p_values = [one.p_cross_fit or 0.0 for one in tests]
    p_values[:2] = holm(p_values[:2])
    yield "Hypothesis", "Difference in points", "Won, lost", "p", "Outcome"
    for text, test, p in zip(pairs, tests, p_values, strict=True):
        as_claimed = (test.difference < 0) == ("loses" in text)
        outcome = "undecided" if p >= ALPHA else "confirmed" if as_claimed else "refuted"
        shown = "under 0.001" if p < 0.001 else f"{p:.3f}"
        yield text, _points(test), f"{test.won}, {test.lost}", shown, outcome
    early = _pooled(reports, "early-vote", "vote")
    share = _mean(reports, "early-vote", "tokens") / _mean(reports, "vote", "tokens")
    outcome = "confirmed" if early.difference >= -0.015 and share <= 0.7 else "missed"
    text, counts = (
        "early-vote is within 1.5 of vote, for 70% of the tokens",
        f"{early.won}, {early.lost}",
    )
    yield text, f"{_points(early)}, for {share:.0%}", counts, "", outcome


def accuracies(reports: Sequence[Report]) -> Iterator[Sequence[str]]:
    yield "Strategy", *(str(one.task) for one in reports), "Pooled", "Minus vote", "Tokens"
    for name in _SHOWN:
        own = (f"{100 * _mean(part, name, 'accuracy'):.1f}" for part in (*zip(reports), reports))
        compared = name not in ("best-in-hindsight", "vote", "oracle")
        gain = _points(_pooled(reports, name, "vote")) if compared else ""
        yield name, *own, gain, f"{_mean(reports, name, 'tokens'):.0f}"


def tables(names: Sequence[str]) -> str:
    database = open_lab().database
    reports = [report(database, name, f"{name}-fit", scores=[SCORE]) for name in names]
    parts = []
    for head, *rows in (hypotheses(reports), accuracies(reports)):
        rule = "|---|" + "---:|" * (len(head) - 1)
        parts.append("\n".join([markdown_row(head), rule, *map(markdown_row, rows)]))
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description="Judge the hypotheses of the experiment.")
    parser.add_argument("runs", nargs="+", metavar="RUN")
    try:
        print(tables(parser.parse_args().runs))
    except IapError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
