"""Dealing questions into the folds of cross-validation."""

import numpy as np

from orchestrator.selection.grid import Ints

# Few folds on purpose. With one question left out, each right answer of a prompt tips a close
# race against that very prompt: two tied prompts score zero wherever they differ.
FOLDS = 5


def assign_folds(questions: Ints, seed: int) -> Ints:
    """[N]: each row's fold. Distinct questions are dealt out in the order of a seeded hash."""
    distinct, index = np.unique(questions, return_inverse=True)
    # SplitMix64's mixer: unlike NumPy's generators, it cannot change with a release.
    key = distinct.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    rank = (key ^ (key >> np.uint64(31))).argsort().argsort()
    folds: Ints = rank[index] % FOLDS
    return folds
