"""A report's opening sentences: whether a strategy beat the best single prompt."""

from collections.abc import Iterator, Mapping

from orchestrator.selection.grid import Grid
from orchestrator.selection.outcomes import Outcome
from orchestrator.selection.statistics import ALPHA, Comparison
from orchestrator.selection.strategies.controls import BEST_PROMPT, HINDSIGHT

Comparisons = dict[tuple[str, str], Comparison]  # by strategy and baseline
Found = Mapping[str, Outcome | str]


def verdict(name: str, control: str, grid: Grid, found: Found, paired: Comparisons) -> str:
    """The comparison was fixed in advance, so it is not corrected for the report's other tests."""
    rival = "the best prompt in hindsight" if control == HINDSIGHT else control
    if len(grid.candidates) == 1:
        return f"With one prompt, {name} has no choice to make and cannot beat {rival}."
    if len(grid.prompt_ids) == 1:
        rival = "the prompt's first sample"
    for each in (name, control):
        if isinstance(found[each], str):
            return f"{name} cannot be compared with {rival}: {each} {found[each]}."
    test = paired[name, control]
    assert test.p_value is not None and test.p_cross_fit is not None
    evidence = (
        f"it won {test.won:,} and lost {test.lost:,} of {test.questions:,} questions "
        f"({100 * test.difference:+z.1f} points, exact McNemar {_p_values(test)})"
    )
    if test.p_cross_fit >= ALPHA:
        return f"Whether {name} beats {rival} is undecided at this size: {evidence}."
    if test.difference < 0:
        return f"{name} did worse than {rival} here: {evidence}."
    if control == HINDSIGHT and len(grid.prompt_ids) > 1:
        return f"{name} helped here, as it beat every prompt. Against the best of them, {evidence}."
    return f"{name} beat {rival} here: {evidence}."


def _p_values(test: Comparison) -> str:
    plain, allowing = (
        "p < 0.0001" if (p or 0) < 1e-4 else f"p = {p:.3g}"
        for p in (test.p_value, test.p_cross_fit)
    )
    if allowing == plain:
        return plain
    if test.difference > 0:
        return f"{plain}; {allowing} against the prompt that it beats least clearly"
    return f"{plain}; {allowing} allowing for the choice of the best prompt"


def findings(name: str, control: str, paired: Comparisons) -> Iterator[str]:
    """What the other tests showed, and what qualifies the verdict on the strategy `name`."""
    primary = paired.get((name, control))
    if primary and (primary.p_cross_fit or 0) < ALPHA <= (primary.p_adjusted or 0):
        yield (
            f"The difference between {name} and {control} does not survive correction for the "
            f"number of comparisons (p = {primary.p_adjusted:.3g})."
        )
    strict = paired.get((name, HINDSIGHT))
    if primary and strict and _is_gain(primary) and not _is_gain(strict):
        yield (
            f"That does not show that {name} beats every prompt. Against the best prompt in "
            f"hindsight, its difference is {100 * strict.difference:+z.1f} points."
        )
    gains: dict[str, list[str]] = {}
    for (one, base), each in paired.items():
        # Neither control is a finding, and the one that is not in use is no yardstick.
        is_control = one in (HINDSIGHT, BEST_PROMPT) or one.startswith("prompt-")
        unused = base != control and base in (HINDSIGHT, BEST_PROMPT)
        if each.significant and each.difference > 0 and not (is_control or unused):
            gains.setdefault(base, []).append(f"{one} ({100 * each.difference:+z.1f} points)")
    for base, names in gains.items():
        listed = ", ".join(names)
        yield (
            f"These strategies are ahead of {base}, after correction for the number of "
            f"comparisons: {listed}."
        )


def _is_gain(test: Comparison) -> bool:
    return test.difference > 0 and test.p_cross_fit is not None and test.p_cross_fit < ALPHA


def low_best_prompt(graded: Mapping[str, Outcome]) -> str | None:
    """A note, if the cross-fitted best-prompt falls below more prompts than the best one."""
    own, prompts = graded.get(BEST_PROMPT), graded[HINDSIGHT].rivals
    if own is None or own.refits is None or prompts is None:
        return None
    if (above := int((prompts.sum(axis=1) > own.credit.sum()).sum())) < 2:
        return None
    return (
        f"best-prompt is underestimated: its {own.credit.mean():.1%} is below {above} of the "
        f"{len(prompts)} single prompts. Each fold gets the prompt that did best on the other "
        "folds, and among nearly tied prompts that is often one that did badly on this fold. "
        "Compare with best-in-hindsight instead."
    )
