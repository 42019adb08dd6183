"""A calibration: every fitted strategy's rule, fitted once and kept as versioned JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Union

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
    """Tells pydantic that a rule is of one of the registered kinds."""

    @staticmethod
    def __get_pydantic_core_schema__(_: type, handler: Any) -> Any:
        return handler.generate_schema(Union[*filter(_is_storable, KINDS.values())])


def _is_storable(kind: type[Rule]) -> bool:
    """A user's rule may have parameters of any type, and one such rule must not spoil the union."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        return is_built_in(kind) or bool(TypeAdapter(kind).json_schema())
    except PydanticUserError:
        return False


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
        from pydantic import TypeAdapter  # slow to import

        try:
            stored = json.loads(text)
            if (version := stored["version"]) == VERSION:
                stored["strategies"] = list(map(_readable, stored["strategies"]))
                return TypeAdapter(Calibration).validate_json(json.dumps(stored), strict=True)
        except (ValueError, KeyError, TypeError) as error:
            raise IapError(
                "The stored calibration is damaged and cannot be read. Calibrate again."
            ) from error
        raise IapError(
            f"The calibration has format {version}, and this iapctl reads format {VERSION}. "
            "Use the iapctl that made it, or calibrate again."
        )


def _readable(fitted: dict[str, Any]) -> dict[str, Any]:
    """A plugin that this process lacks, or that has changed, costs it that rule and no other."""
    from pydantic import TypeAdapter

    if fitted["rule"] is None:
        return fitted
    if (known := KINDS.get(fitted["rule"]["kind"])) is None:
        return {"name": fitted["name"], "reason": "needs a plugin that this process has not loaded"}
    try:
        if not is_built_in(known):
            TypeAdapter(known).validate_json(json.dumps(fitted["rule"]), strict=True)
    except (ValueError, TypeError):
        return {"name": fitted["name"], "reason": "has other parameters than its plugin now has"}
    return fitted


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
    from pydantic import TypeAdapter

    if not _is_storable(type(rule)):
        raise Unavailable("has a parameter whose type cannot be stored as JSON")
    text = json.dumps(asdict(rule), allow_nan=False, default=_plain)
    stored: Rule = TypeAdapter(type(rule)).validate_json(text)
    return stored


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
