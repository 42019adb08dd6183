"""The strategies by name: which are fitted, what each needs, and how to get its rule."""

from collections.abc import Collection

import numpy as np

from orchestrator.selection import fitting, learning, tuning
from orchestrator.selection.estimator import Recipe
from orchestrator.selection.grid import Bools, Grid, Unavailable
from orchestrator.selection.rules import Confidence, Rule, SinglePrompt, Substitution, TopVote, Vote
from orchestrator.selection.scoring import PAPER, require_flows

TUNED = ("iap-ss-tuned", "iap-mv-tuned")
LEARNED = ("learned-ss", "learned-mv")
ABLATED = ("learned-ss-no-flows", "learned-mv-no-flows")
SEARCHED = (*TUNED, *LEARNED, *ABLATED)  # what the untuned report skips
WITH_FLOWS = ("iap-ss", "iap-mv", *TUNED, *LEARNED)  # the others need no saliency
FITTED = ("best-prompt", "iap-ss", *SEARCHED)
# In the report's order, after the single prompts.
STRATEGIES = (
    *("best-prompt", "random", "vote", "confidence", "iap-ss", "iap-mv"),
    *(*SEARCHED, "oracle"),
)

# Those that a table of subjects has room for.
BY_SUBJECT = ("best-prompt", "vote", "iap-ss", "iap-mv", "learned-mv", "oracle")

MIN_QUESTIONS = 10
MIN_QUESTIONS_SEARCHED = 30


def fixed_rules(prompt_ids: tuple[int, ...]) -> dict[str, Rule]:
    """The strategies that need no fitting."""
    singles: dict[str, Rule] = {f"prompt-{each}": SinglePrompt((each,)) for each in prompt_ids}
    return singles | {
        "vote": Vote(prompt_ids),
        "confidence": Confidence(prompt_ids),
        "iap-mv": TopVote(prompt_ids),
    }


def obstacles(grid: Grid, recipe: Recipe) -> dict[str, str]:
    """The reason for each fitted strategy that cannot be fitted on these labelled questions."""
    distinct = len(np.unique(grid.questions))
    reasons = {}
    for name in FITTED:
        learned = _recipes(recipe).get(name)
        least = MIN_QUESTIONS_SEARCHED if name in SEARCHED else MIN_QUESTIONS
        try:
            if name in WITH_FLOWS and (learned is None or learned.uses_flows):
                require_flows(grid)
            if distinct < least:
                raise Unavailable(
                    f"needs {least} distinct labelled questions to fit, and has {distinct}"
                )
            for field in sorted(learned.fields if learned else ()):
                grid.need(field)
        except Unavailable as error:
            reasons[name] = error.reason
    return reasons


def fit_rules(
    grid: Grid, correct: Bools, names: Collection[str], seed: int, recipe: Recipe
) -> dict[str, Rule]:
    """Fit the named strategies. An -ss and its -mv are fitted together, and share obstacles."""
    rules: dict[str, Rule] = {}
    if "best-prompt" in names:
        rules["best-prompt"] = SinglePrompt((fitting.by_accuracy(grid, correct)[0],))
    if "iap-ss" in names:
        threshold = fitting.fit_threshold(PAPER.of(grid), correct)
        rules["iap-ss"] = Substitution(grid.prompt_ids, threshold)
    if TUNED[0] in names:
        rules[TUNED[0]], rules[TUNED[1]] = tuning.tune(grid, correct, seed)
    for pair in (LEARNED, ABLATED):
        if pair[0] in names:
            rules[pair[0]], rules[pair[1]] = learning.learn(
                grid, correct, _recipes(recipe)[pair[0]]
            )
    return rules


def _recipes(recipe: Recipe) -> dict[str, Recipe]:
    return dict.fromkeys(LEARNED, recipe) | dict.fromkeys(ABLATED, recipe.without_flows())
