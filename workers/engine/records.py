"""What goes into an engine and what comes out."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from orchestrator.answers import Kind
from orchestrator.measures import FLOWS, Measured
from orchestrator.traces import Spans, Trace

Layout = Literal["reply", "user", "plain"]
# Why the model's own reasoning stopped. After all but "answer", the answer trigger followed.
StopReason = Literal["answer", "end", "budget", "context"]
NOT_FINITE = (
    "The model's {what} overflowed or are not numbers. If it runs in float16, use --dtype bfloat16 "
    "or float32."
)


class EngineError(Exception):
    """A job or a model that cannot be run, and would fare no better on a second try."""


@dataclass(frozen=True)
class Free:
    """How to write text that holds no answer. Meeting `stop` has the stop reason "answer"."""

    temperature: float = 0.0  # 0 is greedy
    seed: int = 0
    stop: str | None = None


@dataclass(frozen=True)
class Request:
    question: str
    prompt: str
    kind: Kind
    choices: tuple[str, ...] = ()
    layout: Layout = "reply"
    max_new_tokens: int = 512
    system: str | None = None
    trigger: str | None = None  # None: the usual one for `kind`
    measures: tuple[str, ...] = (FLOWS,)  # by name; they are taken if the job has an answer
    free: Free | None = field(default=None, repr=False)  # in place of reasoning to an answer
    sample: int = 0  # which sample of its prompt this is; greedy decoding ignores it
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    sample_seed: int = 0
    revision: str = ""  # the model's, which only gives each model noise of its own
    answer: Literal["first", "last"] = "first"  # which explicit answer counts
    thinking: Literal["on", "off"] | None = None  # None leaves the template's switch alone
    generator: Literal["local", "server"] = "local"
    # What was written elsewhere, and is only to be read and measured. `written` has each token that
    # `Rationale.accept` was given: end tokens are among them, and a trigger's tokens are not.
    written: tuple[int, ...] | None = None
    rationale: str | None = None  # all the text after the prompt; it has no budget

    @property
    def saliency(self) -> bool:
        return FLOWS in self.measures

    @cached_property
    def seed(self) -> int:
        """63 bits of a hash of the job, but for the settings that only say where it stops."""
        given = self.revision, self.layout, self.thinking, self.system, self.question, self.prompt
        drawn = self.sample, self.sample_seed, self.temperature, self.top_p
        text = json.dumps([*given, *drawn, self.free and self.free.seed])
        digest = hashlib.sha256(text.encode()).digest()
        return int.from_bytes(digest[:8]) >> 1


@dataclass(frozen=True, eq=False)
class Saliency:
    """What was measured at the answer step."""

    log_odds: float
    flows: NDArray[np.float32]  # [layers, heads, 3]: the log-odds' i_qp, i_qr and i_pr
    top_tokens: tuple[tuple[int, str, float], ...]  # id, text, log-probability
    letter_probs: tuple[float, ...]  # one for each choice


@dataclass(frozen=True, eq=False)
class Measurement:
    saliency: Saliency | None  # None unless flows were asked for
    saliency_seconds: float = 0.0
    measures: Mapping[str, Measured] = field(default_factory=dict)  # all others, by name


@dataclass(frozen=True)
class Agreement:
    """How the model's own distributions fit the tokens that were written elsewhere."""

    tokens: int  # how many were; the other fields are means over them
    likeliest: float  # 1 for a token that is the model's likeliest
    logprob: float
    expected: float  # the log-probability of a token that the model itself draws there
    server: str | None = None  # what the generation server that wrote them calls itself
    quantised: bool | None = None  # whether that server has a slightly different copy of the model


@dataclass(frozen=True, eq=False)
class Result:
    token_ids: tuple[int, ...]  # input and output
    spans: Spans
    stop_reason: StopReason
    output: str  # the text of token_ids[r_start:]
    rationale: str  # the text of token_ids[r_start:answer_step]
    answer: str | None
    answer_step: int | None
    answer_logprob: float | None
    token_logprobs: tuple[float | None, ...]  # from r_start on; None for the trigger's tokens
    seconds: float  # the job's share of the time of the batches that it was in
    saliency: Saliency | None
    saliency_seconds: float = 0.0  # the part of `seconds` that measured it
    measures: Mapping[str, Measured] = field(default_factory=dict)  # their time is not in `seconds`
    agreement: Agreement | None = None  # None unless tokens were written elsewhere

    @property
    def generated_tokens(self) -> int:
        return sum(logprob is not None for logprob in self.token_logprobs)


@dataclass(frozen=True, eq=False)
class TokenMap:
    """Saliency between every two of the T tokens before an answer step."""

    pieces: tuple[str, ...]  # each token's text
    saliency: NDArray[np.float32]  # [query, key]: of the log-odds, the mean over layers and heads


Outcome = Result | Measurement | EngineError


class Scheduler(Protocol):
    """Runs jobs as they are added. A key is the caller's name for a job."""

    @property
    def capacity(self) -> int:
        """How many jobs keep the device busy."""

    def __len__(self) -> int:
        """The jobs that have been added and not yet returned."""

    def step(self) -> list[tuple[Hashable, Outcome]]:
        """Do a bounded piece of work, and return the jobs that it finished."""

    def drop(self, keys: Iterable[Hashable]) -> None:
        """Forget these jobs, wherever they are. The engine is usable even after `step` raised."""


class Generator(Scheduler, Protocol):
    def add(self, key: Hashable, request: Request, urgent: bool = False) -> None:
        """Write a rationale. The outcome is a `Result` or an `EngineError`."""


class Measurer(Scheduler, Protocol):
    def add_trace(
        self, key: Hashable, trace: Trace, measures: Sequence[str], urgent: bool = False
    ) -> None:
        """Measure tokens from anywhere. The outcome is a `Measurement` or an `EngineError`."""

    def token_map(self, tokens: Sequence[int]) -> TokenMap:
        """For a stored job's tokens, up to and with the one at its answer step."""


class Engine(Generator, Measurer, Protocol):
    """Does both, and so takes a request's measures itself."""

    def unstarted(self) -> list[Hashable]:
        """The jobs on which no work is done or in flight, in the order that they would start."""


def drain(engine: Scheduler) -> dict[Hashable, Outcome]:
    """Step until the engine is idle, and return the outcomes by key."""
    outcomes: dict[Hashable, Outcome] = {}
    while len(engine):
        outcomes.update(engine.step())
    return outcomes


def run(engine: Generator, requests: Iterable[Request]) -> list[Result | EngineError]:
    """Run some requests to their end on an idle engine, and return the outcomes in order."""
    for index, request in enumerate(requests):
        engine.add(index, request)
    outcomes = drain(engine)
    return [cast(Result | EngineError, outcomes[index]) for index in range(len(outcomes))]
