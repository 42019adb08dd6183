"""Tests on pilot runs whether each measure helps the learned selectors, and gives its cost.

python -m benchmarks.measures RUN...

Each run is cross-fitted by itself, and the questions of all are then pooled. The AUROC is how often
learned-mv gives a right answer more weight than a wrong one to the same question.
"""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import stdtrit

from cli.output import print_table
from cli.terminal import open_lab
from orchestrator.errors import IapError
from orchestrator.measures import FLOWS
from orchestrator.selection import Grid, fitting, strategies
from orchestrator.selection.estimator import recipe_for
from orchestrator.selection.grid import Bools, Floats
from orchestrator.selection.statistics import within_question_auroc
from orchestrator.store import grids, runs

Pilot = tuple[Grid, Bools, int]  # with its grades and its seed


def load(name: str) -> Pilot:
    with open_lab().database.snapshot() as connection:
        run = runs.get_run(connection, name)
        graded = grids.load_grid(connection, run, set(run.measures) - {FLOWS})
    return *graded.grid.graded(graded.correct, graded.labelled), run.seed


def learned(pilots: Sequence[Pilot], signals: Sequence[str]) -> tuple[Floats, int]:
    """Each question's AUROC, and how many questions learned-mv gets right."""
    areas, right = [], 0
    for grid, correct, seed in pilots:
        recipe = recipe_for((), signals)
        fit = partial(strategies.fit_rules, names=["learned-mv"], seed=seed, recipe=recipe)
        vote = fitting.cross_fit(grid, correct, seed, fit)["learned-mv"]
        areas.append(within_question_auroc(vote.values, correct, grid.answered))
        right += int(vote.hits(correct).sum())
    return np.concatenate(areas), right


def show(pilots: Sequence[Pilot]) -> None:
    base, right = learned(pilots, ())
    usual = sum(grid.seconds[grid.answered].sum() for grid, _, _ in pilots)
    rows: list[Sequence[object]] = [("none", "", "", f"{base.mean():.3f}", "", right)]
    for name in sorted(set.intersection(*(set(grid.measures) for grid, _, _ in pilots))):
        areas, right = learned(pilots, [name])
        gains = areas - base
        reach = stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / np.sqrt(len(gains))
        gain = f"{gains.mean():+.3f} [{gains.mean() - reach:+.3f}, {gains.mean() + reach:+.3f}]"
        cost = sum(np.sum(grid.measure_seconds.get(name, 0)) for grid, _, _ in pilots) / usual
        alone = [
            within_question_auroc(grid.measures[name].astype(np.float64), correct, grid.answered)
            for grid, correct, _ in pilots
            if grid.measures[name].ndim == 2
        ]
        own = f"{np.concatenate(alone).mean():.2f}" if alone else ""
        rows.append((name, f"{cost:.0%}", own, f"{areas.mean():.3f}", gain, right))
    total = sum(len(grid) for grid, _, _ in pilots)
    columns = ("measure", "extra time", "AUROC alone", "AUROC of learned-mv", "gain")
    print_table((*columns, f"right of {total}"), rows)
    print(f"\n{len(base)} questions have both a right and a wrong answer.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Test each measure on pilot runs.")
    parser.add_argument("runs", nargs="+", metavar="RUN")
    try:
        show([load(name) for name in parser.parse_args().runs])
    except IapError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
