"""Scores: the paper's weighted sum of the three flows, other readings of it, and a user's own."""

import math
from dataclasses import dataclass

import numpy as np

from orchestrator.errors import IapError
from orchestrator.measures import FLOWS
from orchestrator.selection.grid import Floats, Grid, Unavailable

FLOW_NAMES = ("i_qp", "i_qr", "i_pr")
Lambdas = tuple[float, float, float]
EQUAL: Lambdas = (1 / 3, 1 / 3, 1 / 3)
PAPER_NAME = "paper"
# The scores that are made of flows: whether each has block sums, and whether log-odds flows.
OF_FLOWS = {
    PAPER_NAME: (False, False),
    "block-sums": (True, False),
    "log-odds": (False, True),
    "log-odds-sums": (True, True),
}


@dataclass(frozen=True)
class Score:
    """With neither layers nor heads, all of them count. Both are numbered from 0.

    A `name` that is not among `OF_FLOWS` is a user's own score, or a measure that is one number.
    """

    lambdas: Lambdas = EQUAL
    layers: tuple[int, ...] | None = None
    heads: tuple[tuple[int, int], ...] | None = None  # (layer, head)
    name: str = PAPER_NAME

    def __post_init__(self) -> None:
        if not self.of_flows and (self.lambdas, self.layers, self.heads) != (EQUAL, None, None):
            raise IapError(f"The score {self.name} has no λ, layers or heads. Leave those out.")
        weights = self.lambdas
        if len(weights) != 3 or min(weights) < 0 or not math.isclose(sum(weights), 1, abs_tol=1e-6):
            raise IapError(
                f"λ is {weights}. Give three weights, for i_qp, i_qr and i_pr, that are not "
                "negative and sum to 1, such as 0.5, 0.25, 0.25."
            )
        if self.layers is not None and self.heads is not None:
            raise IapError("Heads given as (layer, head) name their own layers. Leave layers out.")
        for name, chosen in (("layers", self.layers), ("heads", self.heads)):
            if chosen is None:
                continue
            if not chosen or len(set(chosen)) < len(chosen) or np.min(chosen) < 0:
                raise IapError(
                    f"The {name} are {list(chosen)}. Name one or more, each once, counting from 0."
                )

    @property
    def of_flows(self) -> bool:
        return self.name in OF_FLOWS

    @property
    def measures(self) -> tuple[str, ...]:
        return (FLOWS if self.of_flows else self.name,)

    @property
    def fields(self) -> frozenset[str]:
        """The optional fields of a grid that this score reads."""
        if self.heads:
            return frozenset({"log_odds", "head_flows"})
        return frozenset({"log_odds", "layer_flows"} if self.layers else ())

    def flows(self, grid: Grid) -> Floats:
        """[N, P, 3]: its kind of flows, over the chosen layers or heads."""
        sums, log_odds = OF_FLOWS[self.name]
        flows = self._means(grid, log_odds)
        return flows * grid.need("block_sizes") if sums else flows

    def _means(self, grid: Grid, log_odds: bool) -> Floats:
        if self.heads:
            grid.need("head_flows")
            check_range("layer", max(layer for layer, _ in self.heads), grid.layers)
            check_range("head", max(head for _, head in self.heads), grid.heads)
            mean = grid.mean_flows("head_flows", self.heads)
        elif self.layers:
            grid.need("layer_flows")
            check_range("layer", max(self.layers), grid.layers)
            mean = grid.mean_flows("layer_flows", [(layer,) for layer in self.layers])
        else:
            with np.errstate(all="ignore"):
                return grid.flows / grid.doubt()[:, :, None] if log_odds else grid.flows
        return mean if log_odds else mean * grid.doubt()[:, :, None]

    def of(self, grid: Grid) -> Floats:
        """[N, P]: each job's score; -inf for a job with no answer or no value."""
        if self.of_flows:
            return weigh(grid, self.flows(grid), self.lambdas)
        values = grid.measure(self.name).astype(np.float64)
        if values.ndim != 2:
            raise Unavailable(f"needs one number for each job, and {self.name} has more")
        return np.where(grid.answered & np.isfinite(values), values, -np.inf)

    def describe(self) -> str:
        if not self.of_flows:
            return f"score {self.name}"
        places = "all layers"
        if self.heads:
            listed = ",".join(f"{layer}.{head}" for layer, head in self.heads)
            places = f"heads {listed}" if len(self.heads) <= 4 else f"{len(self.heads)} heads"
        elif self.layers:
            first, last = min(self.layers), max(self.layers)
            places = f"layer {first}" if first == last else f"layers {first}-{last}"
        weights = ("1/3" if weight == 1 / 3 else f"{weight:g}" for weight in self.lambdas)
        named = "" if self.name == PAPER_NAME else f"score {self.name}; "
        return f"{named}λ {','.join(weights)}; {places}"


PAPER = Score()


def scores_of(grid: Grid) -> list[str]:
    """The names of all the scores that a grid can give, except the paper's."""
    needs = [(name, sums, log_odds) for name, (sums, log_odds) in OF_FLOWS.items()][1:]
    return [
        name
        for name, sums, log_odds in (needs if np.isfinite(grid.flows).any() else ())
        if not ((sums and grid.block_sizes is None) or (log_odds and grid.log_odds is None))
    ] + [name for name, values in grid.measures.items() if values.ndim == 2]


def weigh(grid: Grid, flows: Floats, lambdas: Lambdas) -> Floats:
    # Thirds become ones, so that equal weights give the plain mean to the last bit.
    qp, qr, pr = (3 * weight for weight in lambdas)
    with np.errstate(invalid="ignore", over="ignore"):
        score = (qp * flows[..., 0] + qr * flows[..., 1] + pr * flows[..., 2]) / 3
    return np.where(grid.answered & np.isfinite(score), score, -np.inf)


def check_range(name: str, index: int, count: int) -> None:
    if index >= count:
        raise Unavailable(f"uses {name} {index}, and the run's model has {name}s 0 to {count - 1}")


def require_flows(grid: Grid) -> None:
    # Where nothing was answered, every strategy is simply wrong.
    if grid.answered.any() and not np.isfinite(PAPER.of(grid)).any():
        raise Unavailable("needs flows, and no answered job has them")


def bands(layers: int, parts: int) -> list[tuple[int, ...]]:
    """The layers cut into runs of nearly equal length, shallowest first."""
    return [tuple(run.tolist()) for run in np.array_split(np.arange(layers), parts) if len(run)]
