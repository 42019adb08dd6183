"""The strategies. Every module in this folder is imported, so a new one is one new file here."""

import pkgutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib import import_module

from orchestrator.errors import IapError
from orchestrator.selection.estimator import Recipe
from orchestrator.selection.grid import Bools, Grid, Unavailable
from orchestrator.selection.registry import REGISTERED, Strategy, Training, Yardstick, blaming
from orchestrator.selection.rules import Rule
from orchestrator.selection.scoring import PAPER_NAME, Score
from orchestrator.selection.strategies.controls import SinglePrompt

DEFAULT_STRATEGY = "iap-mv"

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)


def listed(samples: int | None = None, scores: Sequence[str] = ()) -> dict[str, type[Strategy]]:
    """By name, in the order of a report, where they follow the single prompts.

    With `samples`, only those that suit a run with so many of each prompt. Each of the `scores`
    adds the strategies that can judge jobs by it, such as `iap-mv:NAME`.
    """
    own = sorted(REGISTERED.values(), key=lambda one: (one.place, one.name))
    others = [Score(name=name) for name in scores if name != PAPER_NAME]
    scored = [one.with_score(score) for score in others for one in own]
    ordered = sorted([*own, *filter(None, scored)], key=_place)
    return {one.name: one for one in ordered if samples is None or one.suits(samples)}


def _place(strategy: type[Strategy]) -> int:
    """The strategies of other scores stand together, after the paper's."""
    return REGISTERED[DEFAULT_STRATEGY].place if ":" in strategy.name else strategy.place


def scores_in(names: Iterable[str]) -> list[str]:
    """The scores that some strategies' names mention."""
    return list(dict.fromkeys(score for name in names if (score := name.partition(":")[2])))


def named(name: str) -> type[Strategy]:
    """A name that is no strategy's, such as a single prompt's, gets the base class's defaults."""
    base, scored, score = name.partition(":")
    strategy = REGISTERED.get(base, Strategy)
    return (strategy.with_score(Score(name=score)) or Strategy) if scored else strategy


def with_score(name: str, score: str | None) -> str:
    """The name of a strategy once it judges jobs by a `score`."""
    name = name.removesuffix(f":{PAPER_NAME}")
    if score in (None, PAPER_NAME) or name.endswith(f":{score}"):
        return name
    if named(f"{name}:{score}") is Strategy:
        raise IapError(f"{name} does not judge jobs by a score. Use iap-mv or iap-ss with --score.")
    return f"{name}:{score}"


def fitted(tuned: bool = True, scores: Sequence[str] = ()) -> list[str]:
    """The names of those that are fitted; without `tuned`, of those that are fitted quickly."""
    every = listed(scores=scores).items()
    return [name for name, one in every if one.is_fitted() and (tuned or not one.tuned)]


def is_tested(name: str) -> bool:
    strategy = named(name)
    return not issubclass(strategy, Yardstick) or strategy.tested


def fixed_rules(
    prompt_ids: tuple[int, ...], samples: int | None = None, scores: Sequence[str] = ()
) -> dict[str, Rule]:
    """Each single prompt, and the strategies that need no fitting."""
    singles: dict[str, Rule] = {f"prompt-{each}": SinglePrompt((each,)) for each in prompt_ids}
    for name in listed(samples, scores):
        with suppress(Unavailable):  # A report gives the reason.
            if rule := unfitted(name, prompt_ids):
                singles[name] = rule
    return singles


def unfitted(name: str, prompt_ids: tuple[int, ...], threshold: float | None = None) -> Rule | None:
    with blaming(strategy := named(name)):
        return strategy.unfitted(prompt_ids, threshold)


def obstacles(grid: Grid, recipe: Recipe, scores: Sequence[str] = ()) -> dict[str, str]:
    """The reason for each fitted strategy that cannot be fitted on these labelled questions."""
    reasons = {}
    for name in fitted(scores=scores):
        try:
            named(name).check(grid, recipe)
        except Unavailable as error:
            reasons[name] = error.reason
    return reasons


def fit_rule(name: str, training: Training) -> Rule:
    with blaming(strategy := named(name)):
        rule = strategy.fit(training)
        if not isinstance(rule, Rule):
            raise TypeError("`fit` must return a rule, such as cls(training.grid.prompt_ids)")
    return rule


def fit_rules(
    grid: Grid, correct: Bools, names: Collection[str], seed: int, recipe: Recipe
) -> dict[str, Rule]:
    training = Training(grid, correct, seed, recipe)
    return {name: fit_rule(name, training) for name in names}
