"""The learned selectors' estimate of P(correct): ridge logistic regression on one job's features.

No feature looks at another job, so a job has the same estimate whichever others have run.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.errors import IapError
from orchestrator.measures import FLOWS, MEASURES, Measure
from orchestrator.measures.internals import HiddenStates, RationaleFlows
from orchestrator.selection.grid import Bools, Floats, Grid, Reals, Unavailable, sigmoid
from orchestrator.selection.probing import Probe, fit_probe
from orchestrator.selection.scoring import bands

EPSILON = 1e-9  # under the logarithm: an empty block has flow 0
BANDS = 4
MAX_DEVIATIONS = 5.0  # one wild job must not outvote the rest
_WIDEST = 16  # A signal of more numbers than this goes through a probe, and gives one feature.

# Each group of features, and the optional fields of a grid that it reads.
FEATURES = {
    "flows": ("log_odds",),
    "bands": ("log_odds", "layer_flows"),
    "confidence": ("log_odds",),
    "length": ("length",),
    "fluency": ("mean_logprob", "min_logprob"),
    "ending": ("triggered", "truncated"),
}
_FROM_FLOWS = ("flows", "bands")


@dataclass(frozen=True)
class Recipe:
    """What is decided about a learned selector before it sees data. The prompt always counts."""

    name: str
    features: tuple[str, ...]
    penalty: float = 10.0  # ridge, on standardised features
    within: bool = False  # learn only from differences among a question's jobs
    power: float = 1.0  # a job's vote weighs P(correct) ** power
    signals: tuple[str, ...] = ()  # measures and users' own scores, which add features

    def __post_init__(self) -> None:
        if not set(self.features) <= set(FEATURES):
            raise IapError(
                f"Recipe {self.name!r} has the features {list(self.features)}. "
                f"Choose among {', '.join(FEATURES)}."
            )
        if not (0 < self.penalty < math.inf and 0 < self.power <= 16):
            raise IapError(
                f"Recipe {self.name!r} has penalty {self.penalty} and power {self.power}. "
                "Give a finite penalty above 0, and a power above 0 and up to 16."
            )

    @property
    def fields(self) -> frozenset[str]:
        return frozenset(field for group in self.features for field in FEATURES[group])

    @property
    def uses_flows(self) -> bool:
        return any(group in _FROM_FLOWS for group in self.features)

    @property
    def measures(self) -> tuple[str, ...]:
        return (FLOWS,) * self.uses_flows + self.signals

    def without_flows(self) -> "Recipe":
        kept = tuple(group for group in self.features if group not in _FROM_FLOWS)
        signals = tuple(name for name in self.signals if name != RationaleFlows.name)
        return replace(self, name=f"{self.name}-no-flows", features=kept, signals=signals)


_BASIC = ("flows", "confidence", "length")
_RICH = (*_BASIC, "fluency", "ending")
CANDIDATES = (
    Recipe("basic", _BASIC),
    Recipe("basic-firm", _BASIC, penalty=100.0),
    Recipe("basic-sharp", _BASIC, power=3.0),
    Recipe("basic-within", _BASIC, within=True),
    Recipe("rich", _RICH),
    Recipe("rich-within-sharp", _RICH, within=True, power=3.0),
    Recipe("bands-firm", ("bands", *_RICH[1:]), penalty=100.0),
)
DEFAULT_RECIPE = CANDIDATES[0]
# The measures that earned a place on the pilots of docs/measures.md.
PROVEN = (HiddenStates.name,)


def recipe_for(measures: Collection[str], learn_from: Sequence[str] | None = None) -> Recipe:
    """The default recipe, with the signals named or else the proven ones among a run's measures."""
    signals = [name for name in PROVEN if name in measures] if learn_from is None else learn_from
    return replace(DEFAULT_RECIPE, signals=tuple(dict.fromkeys(signals)))


@dataclass(frozen=True)
class Term:
    feature: str
    mean: float
    scale: float
    weight: float  # log-odds of being right, per standard deviation


@dataclass(frozen=True)
class Estimator:
    recipe: Recipe
    terms: tuple[Term, ...]
    intercepts: tuple[tuple[int, float], ...]  # (prompt id, log-odds)
    probes: tuple[Probe, ...] = ()

    def weights(self, grid: Grid) -> Floats:
        """[N, P]: each job's weight in the vote; -inf for a job with no answer."""
        found = features(grid, self.recipe)
        found |= {f"probe of {p.measure}": p.of(_signal(grid, p.measure)) for p in self.probes}
        if list(found) != [term.feature for term in self.terms]:
            raise Unavailable("was fitted on a model with another number of layers")
        intercepts = dict(self.intercepts)
        logit = np.tile([intercepts[one.prompt_id] for one in grid.candidates], (len(grid), 1))
        for term in self.terms:  # not a matrix product, whose rounding depends on the batch
            logit += term.weight * _standardised(found[term.feature], term.mean, term.scale)
        return np.where(grid.answered, sigmoid(logit) ** self.recipe.power, -np.inf)


def features(grid: Grid, recipe: Recipe) -> dict[str, Floats]:
    """Each feature as [N, P]; not finite where a job lacks it. Probes are not among them."""
    found: dict[str, Floats] = {}
    with np.errstate(all="ignore"):
        for group in recipe.features:
            found |= _group(grid, group)
    for name in recipe.signals:
        if (width := (values := _signal(grid, name)).shape[2]) <= _WIDEST:
            labels = [name] if width == 1 else [f"{name} {index}" for index in range(width)]
            found |= {label: values[..., i].astype(np.float64) for i, label in enumerate(labels)}
    return found


def _signal(grid: Grid, name: str) -> Reals:
    """[N, P, D]"""
    values = MEASURES.get(name, Measure).as_features(grid.measure(name))
    return values.reshape(*values.shape[:2], math.prod(values.shape[2:]))


def _group(grid: Grid, group: str) -> dict[str, Floats]:
    def floats(field: str) -> Floats:
        return grid.need(field).astype(np.float64)

    def logs(flows: Floats, suffix: str) -> dict[str, Floats]:
        values = np.log(flows + EPSILON)
        return {f"log i_{n}{suffix}": values[..., i] for i, n in enumerate(("qp", "qr", "pr"))}

    match group:
        case "flows":
            return logs(grid.flows / grid.doubt()[:, :, None], "")
        case "bands":
            found: dict[str, Floats] = {}
            for band in bands(grid.need("layer_flows").shape[2], BANDS):
                mean = grid.mean_flows("layer_flows", [(layer,) for layer in band])
                found |= logs(mean, f", layers {band[0]}-{band[-1]}")
            return found
        case "confidence":
            return {"log_odds": floats("log_odds"), "probability": sigmoid(floats("log_odds"))}
        case "length":
            return {"log length": np.log1p(floats("length"))}
        case _:
            return {field: floats(field) for field in FEATURES[group]}


def _standardised(values: Floats, mean: float, scale: float) -> Floats:
    """A missing value counts as average."""
    deviations = np.where(np.isfinite(values), values - mean, 0) / scale
    return np.clip(deviations, -MAX_DEVIATIONS, MAX_DEVIATIONS)


def fit_estimator(grid: Grid, correct: Bools, recipe: Recipe) -> Estimator:
    found, answered = features(grid, recipe), grid.answered
    probes = []
    for name in recipe.signals:
        if (values := _signal(grid, name)).shape[2] > _WIDEST:
            probe, found[f"probe of {name}"] = fit_probe(
                name, values, correct, answered, grid.questions
            )
            probes.append(probe)
    moments = {name: _moments(values[answered]) for name, values in found.items()}
    rows, columns = np.nonzero(answered)
    x = np.empty((len(rows), len(found)))
    for i, (name, values) in enumerate(found.items()):
        x[:, i] = _standardised(values[answered], *moments[name])

    blocks = [np.eye(len(grid.prompt_ids))[columns % len(grid.prompt_ids)], x]
    if recipe.within:
        # Mundlak's device: question means soak up what marks an easy question, and are dropped.
        sums = np.zeros((len(grid), len(found)))
        np.add.at(sums, rows, x)
        means = sums[rows] / answered.sum(axis=1)[rows, None]
        blocks = [blocks[0], x - means, means]
    intercept, coefficients = _logistic(np.hstack(blocks), correct[answered], recipe.penalty)

    offsets, slopes = np.split(coefficients, [len(grid.prompt_ids)])
    return Estimator(
        recipe,
        tuple(Term(name, *moments[name], float(slopes[i])) for i, name in enumerate(found)),
        tuple(zip(grid.prompt_ids, (intercept + offsets).tolist(), strict=True)),
        tuple(probes),
    )


def _moments(values: Floats) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 1.0
    spread = float(known.std())
    return float(known.mean()), spread if spread > 1e-6 else 1.0  # else it is only rounding


def _logistic(x: Floats, y: Bools, penalty: float) -> tuple[float, Floats]:
    if y.all() or not y.any():  # nothing to tell apart: every job weighs the same
        return 0.0, np.zeros(x.shape[1])
    # Slow to import, and only fitting needs it.
    from sklearn import linear_model  # type: ignore[import-untyped, unused-ignore]

    model = linear_model.LogisticRegression(C=1 / penalty, solver="newton-cholesky").fit(x, y)
    return float(model.intercept_[0]), model.coef_[0]
