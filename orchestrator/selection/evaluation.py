"""Grades every strategy on a run: the figures of `iapctl report`."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from orchestrator.measures import MEASURES
from orchestrator.selection import breakdowns, rules, verdicts
from orchestrator.selection.baselines import GradedRun, beside, grade_baseline
from orchestrator.selection.breakdowns import Estimate, GroupResult, JobShares, SubjectResult
from orchestrator.selection.calibration import Calibration
from orchestrator.selection.choosing import hide_unfinished
from orchestrator.selection.estimator import DEFAULT_RECIPE, Recipe
from orchestrator.selection.grid import Bools, Floats, Grid
from orchestrator.selection.outcomes import (
    Outcome,
    StrategyResult,
    graded_only,
    mean_f1,
    outcomes,
    rows_of,
)
from orchestrator.selection.registry import MIN_QUESTIONS
from orchestrator.selection.statistics import corrected, within_question_auroc
from orchestrator.selection.strategies import DEFAULT_STRATEGY, is_tested, named, with_score
from orchestrator.selection.strategies.controls import BEST_PROMPT, HINDSIGHT, best_column
from orchestrator.selection.verdicts import Comparisons

_TOO_GOOD = 0.97  # an AUROC


@dataclass(frozen=True)
class Hindsight:
    """The prompt that did best on the very questions it is graded on, which flatters it."""

    prompt_id: int
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    questions: int  # labelled ones that were graded
    strategies: tuple[StrategyResult, ...]
    hindsight: Hindsight | None  # None without a labelled question
    verdict: str
    notes: tuple[str, ...] = ()  # further sentences, to follow the verdict
    left_out: int = 0  # labelled questions that the calibration was fitted on
    detectable_gain: float | None = None  # of the headline strategy over the control
    aurocs: tuple[Estimate, ...] = ()
    jobs: tuple[JobShares, ...] = ()  # over all questions, graded or not
    subjects: tuple[SubjectResult, ...] = ()
    groups: tuple[GroupResult, ...] = ()
    headline: str = DEFAULT_STRATEGY  # the strategy that the verdict is about
    control: str = HINDSIGHT  # what the verdict compares it with: with a calibration, best-prompt
    best_prompt_note: str | None = (
        None  # why the cross-validated best-prompt is underestimated, if so
    )


def evaluate(
    grid: Grid,
    correct: Bools,
    labelled: Bools,
    seed: int = 0,
    *,
    tuned: bool = True,
    calibration: Calibration | None = None,
    fitted_on: Bools | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
    baselines: Sequence[GradedRun] = (),
    instances: Sequence[Hashable] = (),
    f1: Floats | None = None,
    scores: Sequence[str] = (),
    headline: str = DEFAULT_STRATEGY,
) -> Evaluation:
    """Grade each strategy on the `labelled` [N] questions, given which jobs are `correct` [N, P].

    Fitted strategies are cross-fitted, in folds that `seed` decides; without `tuned`, the tuned and
    learned ones are skipped. With a `calibration` they come from it instead, and the rows that it
    was `fitted_on` [N] are left out for every strategy, as are rows identical to those.

    `baselines` follow the strategies, and are matched to the grid's rows by `instances` [N].
    With each job's token `f1` [N, P], the strategies' results have its mean too.
    Each of the `scores` adds IAP-ss and IAP-mv with that score, and a verdict among the notes.
    """
    if (calibration is None) != (fitted_on is None):
        raise ValueError("Give calibration and fitted_on together, even if it is all False.")
    jobs = breakdowns.job_shares(grid)
    kept = unseen(grid, labelled, fitted_on)
    left_out = count_left_out(grid, labelled, fitted_on)
    notes = left_out_notes(left_out)
    grid, correct = grid.graded(correct, kept)

    control = BEST_PROMPT if calibration else HINDSIGHT
    if not len(grid):
        reason = _nothing_to_grade(left_out > 0)
        results = tuple(StrategyResult(name, reason=reason) for name in rows_of(grid, scores))
        verdict = f"There is nothing to compare: {reason}."
        return Evaluation(0, results, None, verdict, notes, left_out, jobs=jobs, control=control)

    found = outcomes(grid, correct, seed, tuned, recipe, calibration, scores)
    graded = graded_only(found)
    paired = _comparisons(graded, control)
    primary = paired.get((headline, control))
    others = [name for one in scores if (name := with_score(DEFAULT_STRATEGY, one)) != headline]
    notes += tuple(verdicts.verdict(name, control, grid, found, paired) for name in others)
    notes += (*verdicts.findings(headline, control, paired), *_suspects(grid, correct))
    if low := verdicts.low_best_prompt(graded):
        notes += (low,)
    if {"iap-ss", "iap-mv"} <= graded.keys():  # The paper's own question, so in no family.
        paired["iap-ss", "iap-mv"] = graded["iap-ss"].against(graded["iap-mv"])
    for name in others if "iap-mv" in graded else ():  # Each was asked for, so in no family either.
        if name in graded:
            paired[name, "iap-mv"] = graded[name].against(graded["iap-mv"])
    results = tuple(_result(name, each, grid, paired) for name, each in found.items())
    if f1 is not None:
        means = {name: mean_f1(name, one, grid, correct, f1[kept]) for name, one in graded.items()}
        results = tuple(replace(one, f1=means.get(one.name)) for one in results)
    keys = [instances[row] for row in np.flatnonzero(kept).tolist()] if baselines else []
    best = best_column(grid, correct)
    return Evaluation(
        questions=len(grid),
        strategies=(*results, *beside(baselines, keys, graded)),
        hindsight=Hindsight(int(grid.prompt_ids[best]), float(correct[:, best].mean())),
        verdict=verdicts.verdict(headline, control, grid, found, paired),
        notes=notes,
        left_out=left_out,
        detectable_gain=primary.detectable if primary and len(grid.candidates) > 1 else None,
        aurocs=breakdowns.aurocs(grid, correct, graded),
        jobs=jobs,
        subjects=breakdowns.by_subject(grid, graded),
        groups=breakdowns.by_group(grid, correct, graded),
        headline=headline,
        control=control,
        best_prompt_note=low,
    )


def evaluate_baseline(run: GradedRun) -> Evaluation:
    """A baseline's own run, which has nothing to choose among."""
    assert run.search, "only a baseline's run is graded so"
    jobs, rows = breakdowns.job_shares(run.grid)[:1], list(run.rows().values())
    if not rows:
        result = StrategyResult(run.search.method, reason=_nothing_to_grade(False))
        return Evaluation(0, (result,), None, f"There is no accuracy: {result.reason}.", jobs=jobs)
    outcome, result = grade_baseline(run, rows)
    right = int(outcome.credit.sum())
    return Evaluation(
        questions=len(rows),
        strategies=(result,),
        hindsight=None,
        verdict=f"{result.name} was right on {right:,} of {len(rows):,} questions.",
        jobs=jobs,
        subjects=breakdowns.by_subject(run.grid.take(np.array(rows)), {result.name: outcome}),
    )


def grade(
    name: str,
    rule: rules.Rule,
    grid: Grid,
    correct: Bools,
    labelled: Bools,
    *,
    fitted_on: Bools | None = None,
    finished: Bools | None = None,
) -> tuple[int, StrategyResult]:
    """The number of questions graded, and one rule's result: for hand-set rules and live runs.

    With `finished` [N, P], only the questions that those jobs settle are graded.
    """
    kept = unseen(grid, labelled, fitted_on)
    reason = _nothing_to_grade(bool(labelled.any() and not kept.any()))
    if finished is not None:
        grid = hide_unfinished(grid, finished)
        kept = kept & settled_by(rule, grid, finished)
    grid, correct = grid.graded(correct, kept)
    if not len(grid):
        return 0, StrategyResult(name, reason=reason)
    return len(grid), Outcome.of(rules.apply(rule, grid), correct).result(name, grid)


def settled_by(rule: rules.Rule, grid: Grid, finished: Bools) -> Bools:
    """[N]: the questions for which the rule needs no unfinished job. The grid hides those."""
    return np.asarray(~(rules.apply(rule, grid).ran & ~finished).any(axis=1))


def count_left_out(grid: Grid, labelled: Bools, fitted_on: Bools | None) -> int:
    return int(np.count_nonzero(labelled & ~unseen(grid, labelled, fitted_on)))


def left_out_notes(left_out: int) -> tuple[str, ...]:
    note = (
        f"The accuracies leave out {left_out:,} of the questions, because the calibration was "
        "fitted on them."
    )
    return (note,) if left_out else ()


def unseen(grid: Grid, labelled: Bools, fitted_on: Bools | None) -> Bools:
    """[N]: the labelled questions that may be graded."""
    if fitted_on is None:
        return labelled
    return labelled & ~np.isin(grid.questions, grid.questions[fitted_on])


def _nothing_to_grade(fitted_on_all: bool) -> str:
    if fitted_on_all:
        return "the calibration was fitted on every labelled question"
    return "no complete question has a gold label that may be graded"


def _comparisons(graded: dict[str, Outcome], control: str) -> Comparisons:
    """Holm's correction has three families: the strategies' tests, the single prompts', and those
    against whichever best prompt is not the control."""
    spare = HINDSIGHT if control == BEST_PROMPT else BEST_PROMPT
    ceiling = float(graded["oracle"].credit.mean())

    def tests(pairs: Iterable[tuple[str, str]]) -> Comparisons:
        return {
            (name, base): graded[name].against(graded[base], test=is_tested(name), ceiling=ceiling)
            for name, base in pairs
            if name != base and name in graded and base in graded
        }

    singles = [name for name in graded if name.startswith("prompt-")]
    others = [name for name in graded if name not in (*singles, control, spare)]
    ablations = [(name, named(name).ablation or "") for name in others]
    paired = corrected(tests([*product(others, (control, "vote")), *ablations]))
    paired |= corrected(tests(product(singles, (control, "vote"))))
    paired |= corrected(tests(product([*singles, *others, control], [spare])))
    paired |= tests([(spare, control)])
    for name in singles:  # No prompt can be better than the best one.
        own = paired[name, HINDSIGHT]
        paired[name, HINDSIGHT] = replace(own, ci_high=min(own.ci_high, 0.0))
    for (name, base), mirror in tests(product((control, spare), ["vote"])).items():
        # It is the same test as its reverse.
        paired[name, base] = replace(mirror, p_adjusted=paired[base, name].p_adjusted)
    return paired


def _suspects(grid: Grid, correct: Bools) -> Iterator[str]:
    """A user's own score comes from outside, where the gold labels are within its reach."""
    for name in sorted(grid.measures.keys() - MEASURES.keys()):
        values = grid.measures[name].astype(np.float64)
        areas = within_question_auroc(values, correct, grid.answered) if values.ndim == 2 else ()
        if len(areas) >= MIN_QUESTIONS and abs(np.mean(areas) - 0.5) > _TOO_GOOD - 0.5:
            yield (
                f"The score {name} separates right answers from wrong ones almost perfectly. "
                "Check that it was not computed from the gold labels."
            )


def _result(name: str, outcome: Outcome | str, grid: Grid, paired: Comparisons) -> StrategyResult:
    if isinstance(outcome, str):
        return StrategyResult(name, reason=outcome)
    return replace(
        outcome.result(name, grid),
        vs_best_prompt=paired.get((name, "best-prompt")),
        vs_vote=paired.get((name, "vote")),
        vs_no_flows=paired.get((name, named(name).ablation or "")),
        vs_iap_mv=paired.get((name, "iap-mv")),
        vs_best_in_hindsight=paired.get((name, HINDSIGHT)),
    )
