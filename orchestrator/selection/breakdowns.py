"""The report's smaller tables: scores' AUROC, jobs' endings, subjects and prompt groups."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from orchestrator.selection import rules
from orchestrator.selection.grid import Bools, Floats, Grid
from orchestrator.selection.outcomes import Outcome
from orchestrator.selection.scoring import FLOW_NAMES, OF_FLOWS, PAPER, Score, scores_of
from orchestrator.selection.statistics import mean_interval, within_question_auroc
from orchestrator.selection.strategies import listed, scores_in
from orchestrator.selection.strategies.iap import TopVote
from orchestrator.selection.strategies.votes import Vote


@dataclass(frozen=True)
class Estimate:
    """A mean over questions, with its 95% interval."""

    name: str
    questions: int
    value: float
    ci_low: float
    ci_high: float

    @staticmethod
    def of(name: str, outcomes: Floats, inflation: float = 1.0) -> "Estimate":
        interval = mean_interval(outcomes, inflation)
        return Estimate(name, len(outcomes), float(outcomes.mean()), *interval)


@dataclass(frozen=True)
class JobShares:
    prompt_id: int | None  # None: all prompts
    unparsed: float
    triggered: float | None
    truncated: float | None


@dataclass(frozen=True)
class SubjectResult:
    subject: str
    questions: int
    strategies: tuple[Estimate, ...]


@dataclass(frozen=True)
class GroupResult:
    """A row of the paper's Table 2, with the plain vote of the same prompts as a control."""

    groups: tuple[str, ...]
    prompt_ids: tuple[int, ...]
    iap_mv: Estimate
    vote: Estimate
    scored: tuple[Estimate, ...] = ()  # IAP-mv with each other score of the report


def aurocs(grid: Grid, correct: Bools, outcomes: dict[str, Outcome]) -> tuple[Estimate, ...]:
    """Each score's within-question AUROC, if some question has a right and a wrong answer."""
    values = {
        "score": PAPER.of(grid),
        **{name: grid.flows[..., i] for i, name in enumerate(FLOW_NAMES)},
        **{
            "log-odds-score" if name == "log-odds" else name: Score(name=name).of(grid)
            for name in scores_of(grid)
            if name in OF_FLOWS
        },
        "confidence": grid.logprob,
        "length": grid.length,
        "mean-logprob": grid.mean_logprob,
        "min-logprob": grid.min_logprob,
    }
    values |= {name: each for name, each in grid.measures.items() if each.ndim == 2}
    for name, one in listed().items():
        # A tuned strategy has a score of its own, and one that runs every job has it for each.
        if one.tuned and not one.sequential and name in outcomes:
            values[name] = outcomes[name].values
    found = {
        name: within_question_auroc(each.astype(np.float64), correct, grid.answered)
        for name, each in values.items()
        if each is not None
    }
    return tuple(Estimate.of(name, each) for name, each in found.items() if len(each))


def job_shares(grid: Grid) -> tuple[JobShares, ...]:
    """For all prompts together, and then for each."""

    def shares(prompt_id: int | None, column: slice) -> JobShares:
        triggered, truncated = (
            None if flags is None else float(flags[:, column].mean())
            for flags in (grid.triggered, grid.truncated)
        )
        return JobShares(prompt_id, float((~grid.answered)[:, column].mean()), triggered, truncated)

    if not len(grid):
        return ()
    samples = (slice(first, None, len(grid.prompt_ids)) for first in range(len(grid.prompt_ids)))
    return (shares(None, slice(None)), *map(shares, grid.prompt_ids, samples))


def by_subject(grid: Grid, outcomes: dict[str, Outcome]) -> tuple[SubjectResult, ...]:
    rows: dict[str, list[int]] = {}
    for row, subject in enumerate(() if grid.subjects is None else grid.subjects.tolist()):
        if subject:
            rows.setdefault(subject, []).append(row)

    def estimate(name: str, own: list[int]) -> Estimate:
        # A part of the run has only its share in choosing the rules that it is graded with.
        inflation = 1 + (outcomes[name].inflation - 1) * len(own) / len(grid)
        return Estimate.of(name, outcomes[name].credit[own], inflation)

    return tuple(
        SubjectResult(subject, len(own), tuple(estimate(name, own) for name in outcomes))
        for subject, own in sorted(rows.items())
    )


def by_group(grid: Grid, correct: Bools, graded: Collection[str]) -> tuple[GroupResult, ...]:
    """IAP-mv within each group of prompts and each pair of groups, if it is among the `graded`."""
    if "iap-mv" not in graded:
        return ()
    group_of = dict(zip(grid.prompt_ids, grid.prompt_groups or (), strict=False))
    names = [name for name in dict.fromkeys(group_of.values()) if name]

    def estimate(name: str, rule: rules.Rule) -> Estimate:
        return Estimate.of(name, Outcome.of(rules.apply(rule, grid), correct).credit)

    def row(groups: tuple[str, ...]) -> GroupResult:
        prompts = tuple(prompt for prompt, group in group_of.items() if group in groups)
        iap_mv = estimate("iap-mv", TopVote(prompts))
        scored = tuple(
            estimate(f"iap-mv:{name}", TopVote(prompts, score=Score(name=name)))
            for name in scores_in(graded)
        )
        return GroupResult(groups, prompts, iap_mv, estimate("vote", Vote(prompts)), scored)

    return tuple(row(groups) for size in (1, 2) for groups in combinations(names, size))
