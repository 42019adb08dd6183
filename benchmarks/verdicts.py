"""Simulates runs whose truth is known, and counts how often a report's verdict is false.

python -m benchmarks.verdicts [--runs N]

In every scenario, IAP-mv is exactly as accurate as the best prompt, so both "helped" and "did
worse" are false. The prompts' answers share each question's difficulty, as real ones do.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cli.output import print_table
from orchestrator.selection.outcomes import Outcome
from orchestrator.selection.statistics import ALPHA

SCENARIOS: dict[str, Sequence[float]] = {
    "nine tied at 50%": [0.5] * 9,
    "nine tied at 20%": [0.2] * 9,
    "three tied at the top": [0.6] * 3 + [0.45] * 6,
    "from 60% down to 52%": np.linspace(0.6, 0.52, 9).tolist(),
    "one clear best": [0.7] + [0.4] * 8,
}
_SHARED = 0.5  # of the variance of a job's luck, the part that belongs to its question


@dataclass(frozen=True)
class Rates:
    helped: float
    worse: float
    difference_covered: float  # the interval of IAP-mv minus the best prompt
    accuracy_covered: float  # the interval of best-in-hindsight


def simulate(accuracies: Sequence[float], questions: int, runs: int, seed: int = 0) -> Rates:
    rng, counts = np.random.default_rng(seed), np.zeros(4)
    bars = ndtri([max(accuracies), *accuracies])[:, None]
    ran = np.ones((questions, 1))
    for _ in range(runs):
        luck = np.sqrt(_SHARED) * rng.normal(size=questions)
        luck = luck + np.sqrt(1 - _SHARED) * rng.normal(size=(len(bars), questions))
        right = (luck < bars).astype(float)
        prompts = right[1:]
        best = Outcome(prompts[prompts.sum(axis=1).argmax()], ran, rivals=prompts)
        test, (low, high) = Outcome(right[0], ran).against(best), best.interval()
        sure = (test.p_cross_fit or 0) < ALPHA
        counts += [
            *(sure and test.difference > 0, sure and test.difference < 0),
            *(test.ci_low <= 0 <= test.ci_high, low <= max(accuracies) <= high),
        ]
    return Rates(*(counts / runs).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description="Count false verdicts in simulated runs.")
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    rows = [
        (name, size, *(f"{rate:.1%}" for rate in vars(simulate(truth, size, runs)).values()))
        for name, truth in SCENARIOS.items()
        for size in (30, 70, 500)
    ]
    columns = ("helped", "did worse", "difference covered", "accuracy covered")
    print_table(("prompts", "questions", *columns), rows)


if __name__ == "__main__":
    main()
