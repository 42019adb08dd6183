"""Intervals and paired tests. The unit is the question, never the job."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from orchestrator.measures import FLOWS
from orchestrator.selection.grid import Bools, Floats, Grid, Ints

ALPHA = 0.05
Z = 1.959963984540054  # the normal quantile at 1 - ALPHA / 2
POWER = 0.8


def quantile_for(choices: int) -> float:
    """Z, widened by Bonferroni's rule so that a bound holds for each of several choices at once."""
    return Z if choices == 1 else -NormalDist().inv_cdf(ALPHA / 2 / choices)


def wilson(share: float, n: float, z: float = Z) -> tuple[float, float]:
    """Wilson's 95% interval for a share of n > 0 trials."""
    centre = (n * share + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)
    # At a share of 0 or 1, rounding could leave a bound on the wrong side of it.
    return min(max(centre - half, 0.0), share), max(min(centre + half, 1.0), share)


def mean_interval(outcomes: Floats, inflation: float = 1.0, z: float = Z) -> tuple[float, float]:
    """A 95% interval for the mean of one or more outcomes in [0, 1]; Wilson's if all are 0 or 1.

    Fractions with mean m vary less than the m(1 - m) of 0/1 outcomes, and so are worth more
    trials by that ratio. Two made-up outcomes at each end keep a small or constant sample from
    claiming to have no variance.
    """
    padded = np.concatenate([outcomes, [0.0, 0.0, 1.0, 1.0]])
    mean = float(padded.mean())
    worth = mean * (1 - mean) / float(padded.var())
    return wilson(float(outcomes.mean()), len(outcomes) * worth / inflation, z)


def variance_inflation(outcomes: Floats, refits: Floats) -> float:
    """From 1 to 2: how much more a cross-fitted mean varies than one of independent outcomes.

    Each fold helps to choose the rules that the others are graded with, so their luck is shared.
    That adds nothing if all folds fit the same rule, and at worst about doubles the variance. The
    excess is the jackknife variance of a question's outcome over the rules, `refits` [fold, N].
    """
    excess = (len(refits) - 1) * float(refits.var(axis=0).mean())
    return 1 + excess / max(float(outcomes.var()), excess) if excess > 1e-12 else 1.0


def mcnemar(won: float, lost: float) -> float:
    """The exact two-sided p-value: were the disagreements decided by a fair coin?"""
    from scipy.special import betainc  # slow to import, and most commands test nothing

    if won == lost:
        return 1.0
    # The binomial tail, in a form that also takes deflated counts.
    return min(1.0, 2 * float(betainc(max(won, lost), min(won, lost) + 1, 0.5)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, which holds however the tests depend on each other."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted: list[float] = np.minimum(np.maximum.accumulate(scaled), 1)[order.argsort()].tolist()
    return adjusted


def difference_interval(
    differences: Floats, inflation: float = 1.0, z: float = Z
) -> tuple[float, float]:
    """Bonett and Price's 95% interval for paired outcomes: Wald's, with one more win and loss."""
    padded = np.concatenate([differences, [-1.0, 1.0]])
    centre, half = (
        float(padded.mean()),
        z * float(padded.std()) / math.sqrt(len(padded) / inflation),
    )
    return max(centre - half, -1.0), min(centre + half, 1.0)


def detectable_gain(
    questions: float, disagreement: float, room: float = 1.0, rivals: int = 1
) -> float | None:
    """The smallest gain that McNemar's test finds 4 times in 5; None if that is over `room`.

    Connor's normal approximation, with a continuity correction for the exact test. Strategies
    disagree on at least as large a share of questions as one gains over the other. Where several
    tied `rivals` must all be beaten, their tests count as independent, which errs on the high side.
    """
    gains = np.linspace(0, 1, 10_001)[1:]
    differ = np.maximum(disagreement, gains)
    power = NormalDist().inv_cdf(POWER ** (1 / rivals))
    noise = Z * np.sqrt(differ) + power * np.sqrt(differ - gains**2)
    found = (gains * questions - 1 >= noise * math.sqrt(questions)) & (gains <= room)
    return round(float(gains[found.argmax()]), 4) if found.any() else None


@dataclass(frozen=True)
class Comparison:
    """A strategy minus a baseline, on the same questions. Only right-or-wrong ones are tested."""

    questions: int
    difference: float
    ci_low: float
    ci_high: float
    won: int | None = None
    lost: int | None = None
    p_value: float | None = None  # exact McNemar
    p_cross_fit: float | None = None  # the same, allowing for cross-fitting or for hindsight
    p_adjusted: float | None = None  # p_cross_fit after Holm's correction within its family
    detectable: float | None = None  # see detectable_gain
    inflation: float = 1.0  # see variance_inflation
    # If the baseline is the best of several prompts: the questions won and lost against each.
    by_prompt: tuple[tuple[int, int], ...] = ()

    @property
    def significant(self) -> bool:
        """After the correction."""
        return self.p_adjusted is not None and self.p_adjusted < ALPHA


def compare(
    differences: Floats, inflation: float = 1.0, *, test: bool = True, room: float = 1.0
) -> Comparison:
    """From each question's credit minus the baseline's. `room` is the largest possible gain."""
    n = len(differences)
    interval = difference_interval(differences, inflation)
    paired = Comparison(n, float(differences.mean()), *interval, inflation=inflation)
    if not test:
        return paired
    won, lost = _counts(differences)
    return replace(
        paired,
        won=won,
        lost=lost,
        p_value=mcnemar(won, lost),
        p_cross_fit=_allowing(won, lost, inflation),
        detectable=detectable_gain(n / inflation, (won + lost) / n, room),
    )


def compare_best(
    ours: Floats,
    theirs: Floats,
    inflation: float = 1.0,
    *,
    test: bool = True,
    room: float = 1.0,
    choices: int | None = None,
) -> Comparison:
    """The best of some credits [A, N] minus the best of others [B, N], both chosen in hindsight.

    To be ahead, one of ours must beat every one of theirs. Beating them all needs no correction,
    but having A chances at it does. To be behind is the same with the sides exchanged. `choices`
    replaces B where the rows are only those of many that can matter.
    """
    best = ours[ours.sum(axis=1).argmax()] - theirs[theirs.sum(axis=1).argmax()]
    paired = compare(best, inflation, test=test, room=room)
    our_choices, their_choices = len(ours), choices or len(theirs)
    if our_choices == their_choices == 1:
        return paired
    table = [[one - other for other in theirs] for one in ours]

    def bounds(side: int, chances: int) -> Floats:
        z = quantile_for(chances)
        return np.array([[difference_interval(d, inflation, z)[side] for d in r] for r in table])

    low = float(bounds(0, our_choices).min(axis=1).max())
    high = float(bounds(1, their_choices).max(axis=0).min())
    paired = replace(paired, ci_low=low, ci_high=high)
    if not test:
        return paired
    counts = [[_counts(differences) for differences in row] for row in table]
    p_values = np.array([[_allowing(*pair, inflation) for pair in row] for row in counts])
    leads = np.array([[won - lost for won, lost in row] for row in counts])
    ahead = our_choices * np.where(leads > 0, p_values, 1).max(axis=1).min()
    behind = their_choices * np.where(leads < 0, p_values, 1).max(axis=0).min()
    paired = replace(paired, p_cross_fit=float(min(ahead, behind, 1)))
    if our_choices > 1:
        return paired
    # Any of theirs that the best does not clearly beat may be as good, and must be beaten too.
    leader, n = theirs[theirs.sum(axis=1).argmax()], len(best)
    close = [
        sum(pair) / n
        for pair, other in zip(counts[0], theirs, strict=True)
        if mcnemar(*_counts(leader - other)) >= ALPHA / their_choices
    ]
    detectable = detectable_gain(n / inflation, max(close), room, len(close))
    return replace(paired, by_prompt=tuple(counts[0]), detectable=detectable)


def pooled(parts: Sequence[Comparison]) -> Comparison:
    """One tested comparison over the questions of several, which must share none.

    Where the baseline is the best prompt in hindsight, each part has its own best.
    """
    totals = [(0, 0)]
    for one in parts:
        options = one.by_prompt or [(one.won or 0, one.lost or 0)]
        totals = _hardest({(a + won, b + lost) for a, b in totals for won, lost in options})
    n = sum(one.questions for one in parts)
    # A part's share of the variance is its share of the disagreements.
    shares = [(one.won or 0) + (one.lost or 0) for one in parts]
    excess = sum((one.inflation - 1) * share for one, share in zip(parts, shares, strict=True))
    theirs = [np.repeat([-1.0, 1.0, 0.0], [won, lost, n - won - lost]) for won, lost in totals]
    choices = math.prod(len(one.by_prompt) or 1 for one in parts)
    inflation = 1 + excess / max(1, sum(shares))
    paired = compare_best(np.zeros((1, n)), np.array(theirs), inflation, choices=choices)
    return replace(paired, detectable=None, by_prompt=())  # The parts do not say what is possible.


def _hardest(counts: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of pairs (won, lost), those for which no other has as few wins and as many losses."""
    kept: list[tuple[int, int]] = []
    for won, lost in sorted(counts, key=lambda pair: (pair[0], -pair[1])):
        if not kept or lost > kept[-1][1]:
            kept.append((won, lost))
    return kept


def _counts(differences: Floats) -> tuple[int, int]:
    return int((differences > 0).sum()), int((differences < 0).sum())


def _allowing(won: int, lost: int, inflation: float) -> float:
    return max(mcnemar(won, lost), mcnemar(won / inflation, lost / inflation))


Key = TypeVar("Key")


def corrected(family: dict[Key, Comparison]) -> dict[Key, Comparison]:
    """The comparisons, with their p-values adjusted for the number of tests among them."""
    tested = {key: p for key, each in family.items() if (p := each.p_cross_fit) is not None}
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    return {key: replace(each, p_adjusted=adjusted.get(key)) for key, each in family.items()}


@dataclass(frozen=True, eq=False)
class Pairs:
    """Every (right job, wrong job) of the same question, as indices into a flattened [N, P]."""

    right: Ints
    wrong: Ints
    question: Ints  # counting only the questions that have a pair

    @staticmethod
    def among(correct: Bools, usable: Bools) -> "Pairs":
        rows, right, wrong = np.nonzero(
            (usable & correct)[..., None] & (usable & ~correct)[:, None]
        )
        start = rows * correct.shape[1]
        return Pairs(start + right, start + wrong, np.unique(rows, return_inverse=True)[1])

    def wins(self, values: Floats) -> Floats:
        """For each question with a pair, the share in which the right job is strictly ahead."""
        ahead = values.take(self.right) > values.take(self.wrong)
        return np.bincount(self.question, ahead) / np.bincount(self.question)


def within_question_auroc(values: Floats, correct: Bools, answered: Bools) -> Floats:
    """The AUROC of each question that has a right and a wrong answer with values. Ties count ½."""
    pairs = Pairs.among(correct, answered & np.isfinite(values))
    return (1 + pairs.wins(values) - pairs.wins(-values)) / 2


def mean_cost(
    grid: Grid, ran: Bools | Floats, measures: Collection[str] = (FLOWS,)
) -> tuple[float | None, float | None, float | None]:
    """Jobs, tokens and seconds per question, with the time of just these measures.

    Each is None if a needed job's cost is unknown.
    """
    needed = ran > 0

    def mean(per_job: Floats) -> float | None:
        total = float((ran[needed] * per_job[needed]).sum())
        # Rounded, so that nine ninths of a prompt are one prompt.
        return round(total / len(ran), 9) if np.isfinite(total) else None

    tokens, seconds = grid.tokens.astype(np.float64), grid.seconds.astype(np.float64)
    if FLOWS not in measures and grid.saliency_seconds is not None:
        seconds -= grid.saliency_seconds
    seconds += sum(spent for name, spent in grid.measure_seconds.items() if name in measures)
    return mean(np.ones(ran.shape)), mean(tokens), mean(seconds)


def quantiles(values: Floats, steps: int) -> list[float]:
    """Evenly spaced quantiles of the finite values, from the least to the greatest."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return []
    found: list[float] = np.quantile(finite, np.linspace(0, 1, steps + 1), method="lower").tolist()
    return found
