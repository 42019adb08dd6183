"""A calibration: every fitted strategy's rule, fitted once and kept as versioned JSON."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, TypeVar, Union, cast

from orchestrator.errors import IapError
from orchestrator.plugins import is_built_in
from orchestrator.selection import strategies
from orchestrator.selection.estimator import DEFAULT_RECIPE, Recipe
from orchestrator.selection.grid import Bools, Grid, Unavailable
from orchestrator.selection.registry import Training, blaming
from orchestrator.selection.rules import KINDS, Rule, ThresholdRule, decide
from orchestrator.selection.statistics import mean_cost

VERSION = 1  # of the JSON, and of what its rules and features mean
CURVE_STEPS = 20
Read = TypeVar("Read")


@dataclass(frozen=True)
class CurvePoint:
    """Accuracy and mean cost on the questions fitted on, which flatters the fitted point."""

    threshold: float | None  # None: any score passes
    accuracy: float
    prompts: float | None
    tokens: float | None
    seconds: float | None
    fitted: bool


class _AnyKind:
    """Tells pydantic that a rule is of a built-in kind, or is a plugin's."""

    @staticmethod
    def __get_pydantic_core_schema__(_: type, handler: Any) -> Any:
        return handler.generate_schema(Union[*filter(is_built_in, KINDS.values()), Any])


@dataclass(frozen=True)
class Fitted:
    """A strategy's rule, or the reason that it has none."""

    name: str
    rule: Annotated[Rule, _AnyKind] | None = None
    reason: str | None = None
    curve: tuple[CurvePoint, ...] = ()  # for a rule with a threshold, from cheap to expensive


@dataclass(frozen=True)
class Calibration:
    prompt_ids: tuple[int, ...]
    questions: int  # labelled ones
    seed: int
    strategies: tuple[Fitted, ...]
    version: int = VERSION

    def rule(self, name: str) -> Rule:
        for fitted in self.strategies:
            if fitted.name == name:
                if fitted.rule is None:
                    raise Unavailable(f"is not in the calibration, where it {fitted.reason}")
                return fitted.rule
        raise Unavailable("is not in the calibration")

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @staticmethod
    def from_json(text: str) -> "Calibration":
        try:
            stored = json.loads(text)
            if (version := stored["version"]) == VERSION:
                whole = _validated(Calibration, stored | {"strategies": []})
                return replace(whole, strategies=tuple(map(_read, stored["strategies"])))
        except (ValueError, KeyError, TypeError) as error:
            raise IapError(
                "The stored calibration is damaged and cannot be read. Calibrate again."
            ) from error
        raise IapError(
            f"The calibration has format {version}, and this iapctl reads format {VERSION}. "
            "Use the iapctl that made it, or calibrate again."
        )


def _read(stored: dict[str, Any]) -> Fitted:
    """A plugin that this process lacks, or that has changed, costs it that rule and no other."""
    fitted = _validated(Fitted, stored | {"rule": None})
    if stored["rule"] is None:
        return fitted
    if (kind := KINDS.get(stored["rule"]["kind"])) is None:
        return Fitted(fitted.name, reason="needs a plugin that this process has not loaded")
    try:
        return replace(fitted, rule=_validated(kind, stored["rule"]))
    except Exception:
        if is_built_in(kind):
            raise
        return Fitted(
            fitted.name, reason="was stored with parameters that its plugin no longer has"
        )


def _validated(kind: type[Read], values: dict[str, Any]) -> Read:
    found: Read = _adapter(cast(Hashable, kind)).validate_json(json.dumps(values), strict=True)
    return found


@lru_cache(maxsize=64)
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import

    return TypeAdapter(kind)


def calibrate(
    grid: Grid,
    correct: Bools,
    labelled: Bools,
    seed: int = 0,
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    scores: Sequence[str] = (),
) -> Calibration:
    """Fit every fitted strategy on the `labelled` questions. Refused if none can be fitted.

    Each of the `scores` gets an IAP-ss threshold of its own.
    """
    grid, correct = grid.graded(correct, labelled)
    reasons = strategies.obstacles(grid, recipe, scores)
    if "best-prompt" in reasons:
        raise IapError(
            f"A calibration {reasons['best-prompt']}. Calibrate on a larger run with gold labels."
        )
    training = Training(grid, correct, seed, recipe)

    def fitted(name: str) -> Fitted:
        if name in reasons:
            return Fitted(name, reason=reasons[name])
        try:
            rule = strategies.fit_rule(name, training)
            with blaming(type(rule)):
                return Fitted(name, _as_stored(rule), curve=_curve(rule, grid, correct))
        except Unavailable as error:
            return Fitted(name, reason=error.reason)

    rules = tuple(map(fitted, strategies.fitted(scores=scores)))
    return Calibration(grid.prompt_ids, len(grid), seed, rules)


def _as_stored(rule: Rule) -> Rule:
    """A user's rule as it will be read back, so that a parameter that JSON loses shows now."""
    if is_built_in(type(rule)):
        return rule
    from pydantic import PydanticUserError

    try:
        text = json.dumps(asdict(rule), allow_nan=False, default=_plain)
        return _validated(type(rule), json.loads(text))
    except PydanticUserError:
        raise Unavailable("has a parameter whose type cannot be stored as JSON") from None


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # as NumPy's numbers and arrays have
        raise TypeError(f"a parameter of the type {type(value).__name__} cannot be stored as JSON")
    return value.tolist()


def _curve(rule: Rule, grid: Grid, correct: Bools) -> tuple[CurvePoint, ...]:
    if not isinstance(rule, ThresholdRule):
        return ()
    correct, grid = correct[:, grid.columns(rule.prompts)], grid.only(rule.prompts)
    values = decide(rule, grid).values
    variants = {
        one.threshold: one for one in (*rule.variants(grid.answers, values, CURVE_STEPS), rule)
    }

    points = []
    for each in sorted(
        variants.values(), key=lambda each: (each.threshold is not None, each.threshold)
    ):
        selection = each.decide(grid.answers, values)
        accuracy = float(selection.hits(correct).mean())
        costs = mean_cost(grid, selection.ran, rule.measures)
        points.append(CurvePoint(each.threshold, accuracy, *costs, fitted=each == rule))
    return tuple(points)
