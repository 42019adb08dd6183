"""The task-level baselines beside a run's strategies, at their full cost."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.selection.grid import Bools, Grid
from orchestrator.selection.outcomes import Outcome, Search, StrategyResult
from orchestrator.selection.statistics import corrected

BASELINES = ("opro", "self-discover")
# What a baseline is tested against, by the field of its result.
_RIVALS = {
    "vs_best_prompt": "best-prompt",
    "vs_best_in_hindsight": "best-in-hindsight",
    "vs_vote": "vote",
    "vs_iap_ss": "iap-ss",
    "vs_iap_mv": "iap-mv",
}


@dataclass(frozen=True, eq=False)
class GradedRun:
    grid: Grid
    correct: Bools  # [N, P]
    labelled: Bools  # [N]
    instances: Sequence[Hashable]  # [N], distinct; equal across runs for the same instance
    search: Search | None = None  # that found the one prompt, if this is a baseline's run

    def __post_init__(self) -> None:
        if not len(self.grid) == len(self.instances) == len(set(self.instances)):
            raise ValueError("GradedRun.instances must hold one distinct key for each row.")

    def rows(self) -> dict[Hashable, int]:
        return {key: row for row, key in enumerate(self.instances) if self.labelled[row]}


def grade_baseline(run: GradedRun, rows: Sequence[int]) -> tuple[Outcome, StrategyResult]:
    """On one or more of its rows, among which the cost of its search is spread."""
    search = run.search
    assert search, "only a baseline's run is graded so"
    grid = run.grid.take(np.array(rows))
    credit = (run.correct[list(rows)] & grid.answered)[:, 0].astype(np.float64)
    outcome = Outcome(credit, np.ones(grid.answers.shape))
    own = outcome.result(search.method, grid)

    def with_search(cost: float | None, total: float) -> float | None:
        return None if cost is None else cost + total / len(rows)

    return outcome, replace(
        own,
        prompts=with_search(own.prompts, search.jobs),
        tokens=with_search(own.tokens, search.tokens),
        seconds=with_search(own.seconds, search.seconds),
        questions=len(rows),
        search=search,
    )


def beside(
    baselines: Sequence[GradedRun], instances: Sequence[Hashable], graded: Mapping[str, Outcome]
) -> list[StrategyResult]:
    """Each baseline on those of a run's graded `instances` that it has, paired with its rivals.

    These tests are a family of their own, so a run's other figures are the same without them.
    """
    results, paired = [], {}
    for index, baseline in enumerate(baselines):
        assert baseline.search, "only a baseline's run is graded so"
        own = baseline.rows()
        shared = np.array([key in own for key in instances], dtype=bool)
        if not shared.any():
            reason = "has answered none of this run's graded questions"
            results.append(StrategyResult(baseline.search.method, reason=reason))
            continue
        outcome, result = grade_baseline(baseline, [own[key] for key in instances if key in own])
        results.append(result)
        for field, rival in _RIVALS.items():
            if rival in graded:
                paired[index, field] = outcome.against(graded[rival].take(shared))
    for (index, field), comparison in corrected(paired).items():
        results[index] = replace(results[index], **{field: comparison})  # type: ignore[arg-type]
    return results
