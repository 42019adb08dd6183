"""A linear probe, which turns a measure of many numbers into one feature for a selector."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orchestrator.selection.folds import assign_folds
from orchestrator.selection.grid import Bools, Floats, Ints, Reals, Unavailable

MOST_JOBS = 4096  # to fit on, since the time grows with their square


@dataclass(frozen=True)
class Probe:
    measure: str
    weights: tuple[float, ...]

    def of(self, values: Reals) -> Floats:
        """[N, P, D] gives [N, P]."""
        if values.shape[2] != len(self.weights):
            raise Unavailable(f"was fitted on a model whose {self.measure} has another shape")
        return _project(values, np.array(self.weights))


def fit_probe(
    measure: str, values: Reals, correct: Bools, answered: Bools, questions: Ints
) -> tuple[Probe, Floats]:
    """The probe, and each job's value [N, P] under a probe that did not see its question.

    A probe with thousands of weights fits its own questions almost perfectly, so only held-out
    values can tell the next stage how far to trust it.
    """
    usable = answered & np.isfinite(values).all(axis=2)
    telling = np.asarray((usable & correct).any(axis=1) & (usable & ~correct).any(axis=1))
    telling &= (usable & telling[:, None]).sum(axis=1).cumsum() <= MOST_JOBS

    def weights(rows: Bools) -> Floats:
        return _ridge(values[rows], correct[rows], usable[rows])

    folds, held_out = assign_folds(questions, 0), np.empty(correct.shape)
    for fold in np.unique(folds):
        found = _project(values[folds == fold], weights(telling & (folds != fold)))
        held_out[folds == fold] = found
    return Probe(measure, tuple(weights(telling).tolist())), held_out


def _ridge(values: Reals, correct: Bools, usable: Bools) -> Floats:
    """Ridge regression on the differences among each question's jobs, solved in its dual form.

    The weights leave out the direction of the mean job, so values are centred on 0 in every fold.
    """
    if not len(values):
        return np.zeros(values.shape[2])

    def centred(array: NDArray[np.generic]) -> Floats:
        kept = np.where(usable[..., None], array, 0).astype(np.float64)
        means = kept.sum(axis=1, keepdims=True) / usable.sum(axis=1)[:, None, None]
        differences: Floats = (kept - means)[usable]
        return differences

    x, y = centred(values), centred(correct[..., None])[:, 0]
    scale = np.where((spread := x.std(axis=0)) > 1e-6, spread, np.inf)
    x /= scale
    penalty = x.shape[1]  # as much as a job's own squared length
    weights = x.T @ np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), y)
    mean = values[usable].mean(axis=0, dtype=np.float64) / scale
    centring = mean * (weights @ mean) / max(float(mean @ mean), 1e-12)
    found: Floats = (weights - centring) / scale
    return found


def _project(values: Reals, weights: Floats) -> Floats:
    """Not a matrix product, whose rounding depends on the batch."""
    rows = [(row * weights).sum(axis=1) for row in values]
    return np.array(rows).reshape(values.shape[:2])
