"""Using a rule: getting one by name, its choice for each question, and live selection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from orchestrator.candidates import Candidate
from orchestrator.errors import IapError
from orchestrator.selection import rules, strategies
from orchestrator.selection.calibration import Calibration
from orchestrator.selection.deciding import NO_CHOICE
from orchestrator.selection.grid import Bools, Floats, Grid, Ints
from orchestrator.selection.rules import Rule
from orchestrator.selection.scoring import Score, check_range


@dataclass(frozen=True)
class Overrides:
    """Parameters of a strategy that you set by hand, in place of the fitted or default ones.

    `lambdas` are the weights of the three flows. `layers` and `heads` count from 0, and `heads` may
    be head numbers or (layer, head) pairs. `k` is how many prompts vote in IAP-mv.
    """

    lambdas: Sequence[float] | None = None
    layers: Sequence[int] | None = None
    # Either (layer, head) pairs, or head numbers, which apply to `layers` or else to every layer.
    heads: Sequence[int] | Sequence[tuple[int, int]] | None = None
    k: int | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Choice:
    prompt_id: int | None  # whose job gives the answer; None if no job could be selected
    answer: int | None  # the grid's code
    chosen: tuple[int, ...]  # the prompts that had a say: the top k, the voters, or the one
    ran: tuple[int, ...]  # the prompts that it needed, in order
    values: tuple[float | None, ...]  # for each that ran: its score, weight or log-probability
    why: str
    sample: int = 0  # of the prompt whose job gives the answer
    voters: tuple[Candidate, ...] = field(default=(), compare=False)  # `chosen`, with samples


@dataclass(frozen=True)
class Step:
    """Exactly one is set: the prompt to run next, or the choice that settles the question."""

    next_prompt: int | None
    choice: Choice | None
    next_sample: int = 0


def rule_for(
    name: str,
    prompt_ids: tuple[int, ...],
    calibration: Calibration | None = None,
    overrides: Overrides | None = None,
    layer_count: int = 0,
    samples: int = 1,
) -> Rule:
    """The named strategy's rule, for a run of these prompts and so many `samples` of each.

    `layer_count` is the model's (`Grid.layers`). Only head numbers without layers need it.
    """
    overrides = overrides or Overrides()
    strategy, scores = strategies.named(name), strategies.scores_in([name])
    fixed = strategies.fixed_rules(prompt_ids, samples, scores)
    fitted = strategies.fitted(scores=scores)
    if name in fixed:
        rule = fixed[name]
    elif not strategy.suits(samples):
        raise IapError(f"{name} cannot be used on a run with --samples {samples}. Choose another.")
    elif name not in fitted and (by_hand := strategy.unfitted(prompt_ids, overrides.threshold)):
        rule = by_hand
    elif name not in fitted and strategy.sequential:
        raise IapError(f"{name} has no threshold of its own. Set one with --threshold.")
    elif name not in fitted:
        raise IapError(
            f"{name!r} is not a strategy that can select from this run. "
            f"Choose among {', '.join([*fixed, *fitted])}."
        )
    elif calibration is not None:
        rule = calibration.rule(name)
    elif by_hand := strategy.unfitted(prompt_ids, overrides.threshold):
        rule = by_hand
    else:
        other_way = ", or set a threshold" if strategy.unfitted(prompt_ids, 0.0) else ""
        raise IapError(f"{name} must be fitted first. Give it a calibration{other_way}.")
    if "k" in vars(rule) and (overrides.k or 0) > (most := len(rule.prompts) * samples):
        raise IapError(
            f"k is {overrides.k}. Give a k from 1 to {most}, which is the number of jobs for each "
            "question."
        )
    return _overridden(name, rule, overrides, layer_count)


def _overridden(name: str, rule: Rule, overrides: Overrides, layer_count: int) -> Rule:
    given = [each.name for each in fields(overrides) if getattr(overrides, each.name) is not None]
    scoring = ("lambdas", "layers", "heads")
    own = vars(rule)
    if unused := [each for each in given if ("score" if each in scoring else each) not in own]:
        raise IapError(f"{name} has no setting for {', '.join(unused)}. Leave that out.")

    changes: dict[str, Any] = {
        each: getattr(overrides, each) for each in given if each not in scoring
    }
    if "score" in own:
        changes["score"] = _score(own["score"], overrides, layer_count)
        rescaled = "threshold" in own and changes["score"] != own["score"]
        if rescaled and overrides.threshold is None:
            raise IapError(
                f"The threshold of {name} was fitted for other λ, layers or heads, whose scores "
                "have another scale. Set a threshold too."
            )
    return replace(rule, **changes)


def _score(score: Score, overrides: Overrides, layer_count: int) -> Score:
    changes: dict[str, Any] = {}
    if overrides.lambdas is not None:
        changes["lambdas"] = tuple(map(float, overrides.lambdas))
    layers = None if overrides.layers is None else tuple(overrides.layers)
    if overrides.heads is not None:
        given: Sequence[Any] = overrides.heads
        shapes = {np.shape(head) for head in given}
        if shapes == {()}:
            Score(layers=layers)  # refuses bad layers in their own terms
            if layers is None and not layer_count:
                raise IapError("Head numbers need layers to apply to. Name the layers too.")
            if layers and layer_count:
                check_range("layer", max(layers), layer_count)
            given = [(layer, head) for layer in layers or range(layer_count) for head in given]
            layers = None
        elif shapes - {(2,)}:
            raise IapError(
                f"The heads are {list(given)}. Give only head numbers, or only (layer, head) pairs."
            )
        changes |= {"layers": layers, "heads": tuple(map(tuple, given))}
    elif layers is not None:
        changes |= {"layers": layers, "heads": None}
    return replace(score, **changes)


def choose(rule: Rule, grid: Grid) -> tuple[Choice, ...]:
    """The rule's choice for each question of a complete grid."""
    rules.require_inputs(rule, grid)
    steps = advance(rule, grid, np.ones_like(grid.answered))
    return tuple(step.choice for step in steps if step.choice)


def advance(rule: Rule, grid: Grid, finished: Bools) -> tuple[Step, ...]:
    """Each question's next step, given the jobs that have `finished` [N, P], in any order.

    The other cells may hold anything.
    This is the replay itself, with unfinished jobs taken as unanswered: a replay that needed none
    of them cannot be changed by them.
    """
    own = hide_unfinished(grid, finished).only(rule.prompts)
    selection = rules.decide(rule, own)
    waiting = selection.ran & ~finished[:, grid.columns(rule.prompts)]

    def step(row: int) -> Step:
        if waiting[row].any():
            prompt_id, sample = rule.candidate(int(waiting[row].argmax()))
            return Step(prompt_id, None, sample)
        ran, chosen = selection.ran[row], int(selection.chosen[row])
        return Step(
            None, choice_of(rule, own.answers[row, ran], selection.values[row, ran], chosen)
        )

    return tuple(map(step, range(len(grid))))


def hide_unfinished(grid: Grid, finished: Bools) -> Grid:
    if finished.shape != grid.answers.shape:
        raise ValueError(f"finished has shape {finished.shape}; it must be {grid.answers.shape}.")
    return replace(grid, answers=np.where(finished, grid.answers, -1))


def choice_of(rule: Rule, answers: Ints, values: Floats, chosen: int) -> Choice:
    """From one question's answers and values, for the candidates that ran."""
    ran = tuple(rule.candidate(column).prompt_id for column in range(len(answers)))
    shown = tuple(value if value > -np.inf else None for value in values.tolist())
    if chosen == NO_CHOICE:
        lack = "a score" if (answers >= 0).any() else "a recognisable answer"
        return Choice(None, None, (), ran, shown, f"No prompt gave {lack}.")
    voters = tuple(map(rule.candidate, rule.voters(values) or [chosen]))
    say = tuple(one.prompt_id for one in voters)
    why, (prompt_id, sample) = rule.why(answers, values, chosen), rule.candidate(chosen)
    return Choice(prompt_id, int(answers[chosen]), say, ran, shown, why, sample, voters)
