"""What a strategy may see of a run: everything but the gold labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from orchestrator.candidates import Candidate, list_candidates
from orchestrator.errors import IapError
from orchestrator.measures import MEASURES

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer]
Floats = NDArray[np.float64]
Reals = NDArray[np.floating]

_PER_QUESTION = ("questions", "subjects")
_PER_JOB = (
    *("answers", "logprob", "flows", "tokens", "seconds", "log_odds", "length"),
    *("mean_logprob", "min_logprob", "triggered", "truncated", "saliency_seconds"),
    "block_sizes",
)


class Unavailable(IapError):
    """A strategy cannot be used on a run. A report lists the reason; anything else stops."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This strategy {reason}. Choose another strategy, or a run or settings that suit it."
        )
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Grid:
    """A run's results as arrays, without the gold labels. A strategy sees only this.

    It has a row for each of N complete questions, and a column for each of P candidates, in the
    order that they are tried. A number that a job lacks is NaN. In the shapes, L is the number of
    layers, and H is the number of heads in a layer.
    """

    prompt_ids: tuple[int, ...]
    # [N], equal for identical texts. Folds follow these codes, so derive them from the text.
    questions: Ints
    answers: Ints  # [N, P], a code for each distinct answer; -1 where none was recognised
    logprob: Reals  # [N, P]
    flows: Floats  # [N, P, 3]: the paper's i_qp, i_qr, i_pr, over all layers and heads
    tokens: NDArray[np.integer | np.floating]  # [N, P], generated
    seconds: Reals  # [N, P]

    log_odds: Reals | None = None  # [N, P], of the answer
    layer_flows: Reals | None = None  # [N, P, L, 3], log-odds flows
    head_flows: Reals | None = None  # [N, P, L, H, 3], log-odds flows; never copied
    length: NDArray[np.integer | np.floating] | None = None  # [N, P], the rationale's tokens
    mean_logprob: Reals | None = None  # [N, P], over the rationale's tokens
    min_logprob: Reals | None = None  # [N, P]
    triggered: Bools | None = None  # [N, P]
    truncated: Bools | None = None  # [N, P]
    subjects: NDArray[Any] | None = None  # [N] of str; None or "" where a question has none
    prompt_groups: tuple[str | None, ...] | None = None  # one for each prompt

    # Set by `take` and `only`, which share layer_flows and head_flows with the grid they came
    # from: the rows [N] and columns [P] of those two arrays that are this grid's.
    origin: tuple[Ints, Ints] | None = None
    saliency_seconds: Reals | None = None  # [N, P], the part of `seconds` that measured flows
    samples: int = 1  # of each prompt
    # By name, the measures other than flows [N, P, ...], and the time that each took [N, P].
    measures: Mapping[str, Reals] = field(default_factory=dict)
    measure_seconds: Mapping[str, Reals] = field(default_factory=dict)
    # [N, P, 3]: the pairs of tokens that each of `flows` is a mean over. NaN without an answer.
    block_sizes: Floats | None = None

    def __post_init__(self) -> None:
        n, p, prompts = len(self.questions), len(self.candidates), len(self.prompt_ids)
        if not p or len(set(self.prompt_ids)) != prompts:
            raise ValueError(f"A grid needs one or more distinct prompts, not {self.prompt_ids}.")
        if self.prompt_groups is not None and len(self.prompt_groups) != prompts:
            raise ValueError(
                f"Grid.prompt_groups must have {prompts} entries, one for each prompt."
            )
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(_PER_QUESTION, (n,))
        shapes |= dict.fromkeys(_PER_JOB, (n, p))
        shapes |= dict.fromkeys(("flows", "block_sizes"), (n, p, 3))
        if self.origin is None:
            shapes["layer_flows"] = (n, p, self.layers, 3)
            shapes["head_flows"] = (n, p, self.layers, self.heads, 3)
        for name, shape in shapes.items():
            if (array := getattr(self, name)) is not None and array.shape != shape:
                raise ValueError(f"Grid.{name} has shape {array.shape}; it must be {shape}.")
        if self.layers and self.log_odds is None:
            raise ValueError("Flows by layer or head are log-odds flows, and need Grid.log_odds.")

    def __len__(self) -> int:
        return len(self.questions)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The prompt and the sample of each column."""
        return list_candidates(self.prompt_ids, self.samples)

    @property
    def answered(self) -> Bools:
        """Whether each job has an answer, and so can be chosen: [N, P]."""
        return self.answers >= 0

    @property
    def layers(self) -> int:
        """The model's number of layers, or 0 if flows by layer or head are not loaded."""
        flows = self.head_flows if self.layer_flows is None else self.layer_flows
        return 0 if flows is None else int(flows.shape[2])

    @property
    def heads(self) -> int:
        """The number of heads in a layer, or 0 if flows by head are not loaded."""
        return 0 if self.head_flows is None else int(self.head_flows.shape[3])

    @property
    def source(self) -> tuple[Ints, Ints]:
        """This grid's rows and columns in layer_flows and head_flows."""
        return self.origin or (np.arange(len(self)), np.arange(len(self.candidates)))

    def need(self, name: str) -> NDArray[Any]:
        """Return an optional field, or raise an `IapError` if the grid lacks it."""
        array: NDArray[Any] | None = getattr(self, name)
        if array is None:
            raise Unavailable(f"needs each job's {name.replace('_', ' ')}, which the run lacks")
        return array

    def measure(self, name: str) -> Reals:
        """Return one of your own scores, or a measure other than flows: [N, P, ...]."""
        if name in self.measures:
            return self.measures[name]
        if name in MEASURES:
            raise Unavailable(f"needs the measure {name}, which `iapctl measure` adds to a run")
        raise Unavailable(f"needs the score {name}, which `iapctl scores add` adds to a run")

    def known_logprob(self) -> Floats:
        """Return each answer's log-probability, with -inf for a job that has none: [N, P]."""
        known = self.answered & ~np.isnan(self.logprob)
        if self.answered.any() and not known.any():
            raise Unavailable("needs the probability of an answer, which the run lacks")
        return np.where(known, self.logprob.astype(np.float64), -np.inf)

    def by_prompt(self, per_job: Bools | Floats) -> Floats:
        """Sum an array of shape [N, P] over all questions and samples, for each prompt."""
        total: Floats = per_job.reshape(-1, len(self.prompt_ids)).sum(axis=0, dtype=np.float64)
        return total

    def doubt(self) -> Floats:
        """Return 1 - p for each answer: [N, P]. A log-odds flow times this is the paper's flow."""
        return sigmoid(-self.need("log_odds").astype(np.float64))

    def mean_flows(self, name: str, places: Sequence[tuple[int, ...]]) -> Floats:
        """Average `layer_flows` over some (layer,), or `head_flows` over some (layer, head).

        The result has shape [N, P, 3]. It is summed one place at a time, so that a job's value does
        not depend on the other jobs in the grid.
        """
        flows, (rows, columns) = self.need(name), self.source
        total = np.zeros(self.flows.shape)
        for place in places:
            total += flows[(rows[:, None], columns, *place)]
        return total / len(places)

    def flows_by(self, level: Literal["layer", "head"]) -> Reals:
        """Return the log-odds flows by layer [N, P, L, 3], or by head [N, P, L, H, 3]."""
        own: Reals = self.need(f"{level}_flows")[np.ix_(*self.source)]
        return own

    def take(self, rows: Bools | Ints) -> "Grid":
        """Return the grid of only these questions."""
        origin = self.source[0][rows], self.source[1]
        return replace(self, origin=origin, **self._sliced((*_PER_QUESTION, *_PER_JOB), rows))

    def columns(self, prompt_ids: Sequence[int]) -> Ints:
        """Return the columns of every sample of these prompts."""
        if absent := [str(prompt) for prompt in prompt_ids if prompt not in self.prompt_ids]:
            raise Unavailable(f"needs prompts that the run lacks: {', '.join(absent)}")
        wanted = list_candidates(prompt_ids, self.samples)
        return np.array(list(map(self.candidates.index, wanted)))

    def only(self, prompt_ids: Sequence[int]) -> "Grid":
        """Return the grid of only these prompts, in the order given."""
        columns, groups = self.columns(prompt_ids), self.prompt_groups
        # Hidden states can take gigabytes, so they are shared where no column moves.
        unmoved = tuple(prompt_ids) == self.prompt_ids
        shared = {name: one for name, one in self.measures.items() if unmoved and one.ndim > 2}
        others = replace(self, measures={k: v for k, v in self.measures.items() if k not in shared})
        sliced = others._sliced(_PER_JOB, (slice(None), columns))
        sliced["measures"] |= shared
        return replace(
            self,
            prompt_ids=tuple(prompt_ids),
            prompt_groups=groups and tuple(groups[column] for column in columns[: len(prompt_ids)]),
            origin=(self.source[0], self.source[1][columns]),
            **sliced,
        )

    def graded(self, correct: Bools, labelled: Bools) -> tuple["Grid", Bools]:
        """Return the labelled questions and their grades. A job with no answer is wrong."""
        if correct.shape != self.answers.shape or labelled.shape != self.questions.shape:
            raise ValueError(
                f"correct {correct.shape} and labelled {labelled.shape} must have the grid's "
                f"shapes, {self.answers.shape} and {self.questions.shape}."
            )
        rows = np.flatnonzero(labelled)
        return self.take(rows), np.logical_and(correct, self.answered)[rows]

    def _sliced(self, names: Iterable[str], index: Any) -> dict[str, Any]:
        arrays = {name: one[index] for name in names if (one := getattr(self, name)) is not None}
        return arrays | {
            group: {name: one[index] for name, one in getattr(self, group).items()}
            for group in ("measures", "measure_seconds")
        }


def sigmoid(x: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # NaN stays NaN
        result: Floats = np.exp(-np.logaddexp(0.0, -x))
    return result
