"""The usual ways to choose a job for each question, for use in a rule's method `decide`.

Arrays have shape [N, P], for N questions and P candidates, in the order that the candidates are
tried. A job whose value is -inf cannot be chosen. No function here sees a gold label.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from orchestrator.selection.grid import Bools, Floats, Ints

NO_CHOICE = -1
TOP_K = 3


@dataclass(frozen=True, eq=False)
class Selection:
    chosen: Ints  # [N], a column of the grid, or NO_CHOICE where no job could be selected
    ran: Bools  # [N, P], the jobs that the strategy needs in order to choose: its cost
    values: Floats  # [N, P], what it judged the jobs by
    refits: Ints | None = None  # [fold, N], if cross-fitted: what each fold's rule would choose
    measures: Collection[str] = ()  # those that the rule read, and whose time it is charged

    def hits(self, correct: Bools) -> Bools:
        """[N]: whether the chosen job is right."""
        return hits(self.chosen, correct)


def hits(chosen: Ints, correct: Bools) -> Bools:
    """Whether each chosen column [..., N] is right."""
    right: Bools = correct[np.arange(len(correct)), chosen] & (chosen != NO_CHOICE)
    return right


def highest(values: Floats) -> Selection:
    """Choose the job with the highest value. A tie goes to the earliest prompt."""
    return _after_all_prompts(_first_highest(values), values)


def first_to_pass(score: Floats, threshold: float) -> Selection:
    """Choose as IAP-ss does: the first job whose score exceeds the threshold, else the highest."""
    passes = score > threshold
    chosen = np.where(passes.any(axis=1), passes.argmax(axis=1), _first_highest(score))
    return Selection(chosen, until_first(passes), score)


def top_columns(score: Floats, k: int) -> Ints:
    """[N, k]: the columns of the k highest scores, highest first; equals keep their order."""
    return np.argsort(-score, axis=1, kind="stable")[:, :k]


def top_vote(answers: Ints, score: Floats, k: int) -> Selection:
    """Choose as IAP-mv does: the most common answer among the k jobs that score highest.

    A tied vote goes to the highest score.
    """
    top = top_columns(score, k)
    ballots = np.take_along_axis(np.where(score > -np.inf, answers, -1), top, axis=1)
    rank = _first_highest(_support(ballots, np.ones(ballots.shape)))
    chosen = np.where(rank == NO_CHOICE, NO_CHOICE, top[np.arange(len(score)), rank])
    return _after_all_prompts(chosen, score)


def weighted_vote(answers: Ints, weights: Floats) -> Selection:
    """Choose the answer with the largest total weight, and the heaviest job that gave it.

    A tie goes to the earliest prompt.
    """
    answers = np.where(weights > -np.inf, answers, -1)
    leader = _first_highest(_support(answers, weights))
    winner = answers[np.arange(len(answers)), leader]
    backing = (answers == winner[:, None]) & (answers >= 0)
    return _after_all_prompts(_first_highest(np.where(backing, weights, -np.inf)), weights)


def leads(answers: Ints, weights: Floats) -> Floats:
    """[N, P]: after each prompt, the weight by which the leading answer is ahead of the next."""
    rows = np.arange(len(answers))
    first = _first_alike(answers)
    totals = np.zeros((len(answers), answers.shape[1] + 1))  # by each answer's first column
    result = np.empty(answers.shape)
    for column, voted in enumerate((answers >= 0).T):
        totals[rows, first[:, column]] += np.where(voted, weights[:, column], 0)
        second, leading = np.partition(totals[:, : column + 2], -2, axis=1)[:, -2:].T
        result[:, column] = leading - second
    return np.where((answers >= 0).cumsum(axis=1) > 0, result, -np.inf)


def clinched(answers: Ints) -> Bools:
    """[N, P]: after each prompt, whether no later answers could change the plain vote's winner."""
    width = answers.shape[1]
    # A tie goes to the earliest answer, so an answer's first vote gets a bonus that falls in time.
    is_first = _first_alike(answers) == np.arange(width)
    bonus = np.where(is_first, (width - np.arange(width)) / (width + 1), 0)
    to_come = np.arange(width)[::-1]
    return leads(answers, 1 + bonus) > to_come


def _first_alike(answers: Ints) -> Ints:
    """[N, P]: the first column of its row that has the same answer."""
    return np.column_stack([(answers == one[:, None]).argmax(axis=1) for one in answers.T])


def vote_until(answers: Ints, weights: Floats, settled: Bools) -> Selection:
    """Take a weighted vote of each question's jobs, up to the first at which `settled` is true."""
    ran = until_first(settled)
    return Selection(weighted_vote(np.where(ran, answers, -1), weights).chosen, ran, weights)


def until_first(stops: Bools) -> Bools:
    """[N, P]: the columns up to and including each row's first stop."""
    ran: Bools = stops.cumsum(axis=1) - stops == 0
    return ran


def _after_all_prompts(chosen: Ints, values: Floats) -> Selection:
    return Selection(chosen, np.ones(values.shape, dtype=bool), values)


def _first_highest(values: Floats) -> Ints:
    """[N]: the first column that holds each row's largest value; NO_CHOICE if that is -inf."""
    return np.where(values.max(axis=1) > -np.inf, values.argmax(axis=1), NO_CHOICE)


def _support(ballots: Ints, weights: Floats) -> Floats:
    """[N, P]: the weight of all the ballots that agree with each; -inf for a ballot of -1."""
    support = np.zeros(ballots.shape)
    for ballot, weight in zip(ballots.T, weights.T, strict=True):
        support += np.where(ballots == ballot[:, None], weight[:, None], 0)
    return np.where(ballots >= 0, support, -np.inf)


def tally(answers: Ints, weights: Floats, chosen: int) -> tuple[float, float]:
    """For one question: the weight behind the chosen answer, and behind its nearest rival."""
    totals: dict[int, float] = {}
    for answer, weight in zip(answers.tolist(), weights.tolist(), strict=True):
        if answer >= 0 and weight > -np.inf:
            totals[answer] = totals.get(answer, 0.0) + weight
    return totals.pop(int(answers[chosen])), max(totals.values(), default=0.0)


def unbarred(values: Floats) -> list[int]:
    """For one question: the columns that may be selected."""
    return np.flatnonzero(values > -np.inf).tolist()
