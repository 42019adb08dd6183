"""Cross-fitting, and the fits that need no search: best prompt, order and threshold."""

from collections.abc import Callable, Mapping

import numpy as np

from orchestrator.selection.deciding import Selection
from orchestrator.selection.folds import FOLDS as FOLDS
from orchestrator.selection.folds import assign_folds as assign_folds
from orchestrator.selection.grid import Bools, Floats, Grid
from orchestrator.selection.rules import Rule, apply


def ranked_prompts(grid: Grid, merit: Floats) -> tuple[int, ...]:
    """The prompts by falling merit [P]; a tie goes to the earliest."""
    return tuple(grid.prompt_ids[column] for column in np.argsort(-merit, kind="stable"))


def by_accuracy(grid: Grid, correct: Bools) -> tuple[int, ...]:
    return ranked_prompts(grid, grid.by_prompt(correct))


def fit_threshold(score: Floats, correct: Bools) -> float | None:
    """The IAP-ss threshold that is right most often; of several, the lowest, which costs least.

    Only a score that beats all before it in its row (a record) can be chosen. As the threshold
    reaches one record, the choice moves to the row's next, and it stays on the last. So accuracy
    is a running sum over these moves, in order of score. None means that any score should pass.
    """
    to_beat = np.full_like(score, -np.inf)
    to_beat[:, 1:] = np.maximum.accumulate(score, axis=1)[:, :-1]
    rows, columns = np.nonzero(score > to_beat)  # the records, row by row
    has_next = rows[:-1] == rows[1:]
    gains = np.diff(correct[rows, columns].astype(np.int64))[has_next]

    # Equal scores move together.
    thresholds, step = np.unique(score[rows, columns][:-1][has_next], return_inverse=True)
    gained = np.bincount(step, weights=gains).cumsum()
    return float(thresholds[gained.argmax()]) if (gained > 0).any() else None


def cross_fit(
    grid: Grid, correct: Bools, seed: int, fit: Callable[[Grid, Bools], Mapping[str, Rule]]
) -> dict[str, Selection]:
    """Select for each fold with rules that were fitted on the other folds."""
    folds = assign_folds(grid.questions, seed)
    used, own = np.unique(folds, return_inverse=True)
    by_fold: dict[str, list[Selection]] = {}
    for fold in used:
        for name, rule in fit(grid.take(folds != fold), correct[folds != fold]).items():
            by_fold.setdefault(name, []).append(apply(rule, grid))

    held_out = own, np.arange(len(grid))

    def joined(parts: list[Selection]) -> Selection:
        refits = np.stack([part.chosen for part in parts])
        ran = np.stack([part.ran for part in parts])[held_out]
        values = np.stack([part.values for part in parts])[held_out]
        return Selection(refits[held_out], ran, values, refits, parts[0].measures)

    return {name: joined(parts) for name, parts in by_fold.items()}
