"""From a pass over a trace to its measurement. Both engines end here."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from string import ascii_uppercase
from typing import Any

import numpy as np
from torch import Tensor

from orchestrator.measures import FLOWS, MEASURES, Measured
from orchestrator.measures.registry import Values
from orchestrator.traces import Trace
from workers.engine.encoding import Language
from workers.engine.jobs import Job
from workers.engine.measures.eager import eager_rationale_flows, plain_pass
from workers.engine.measures.tokens import certainty
from workers.engine.records import NOT_FINITE, EngineError, Measurement, Saliency
from workers.engine.vocabulary import Vocabulary

TOP_TOKENS = 5


@dataclass(frozen=True, eq=False)
class Prepared:
    """Something that a packed pass computed for one job, with the job's share of its time."""

    values: Tensor  # on the host
    seconds: float = 0.0


# By the name of a part of a reading, or by the tokens of a follow-up.
Preparations = Mapping[str | tuple[int, ...], Prepared]


@dataclass(frozen=True, eq=False)
class ModelReading:
    """Implements `orchestrator.measures.Reading`. What is not prepared takes a pass of its own."""

    trace: Trace
    _logits: Tensor  # [V], on the host
    _model: Any
    _language: Language
    _prepared: Preparations
    used: set[str | tuple[int, ...]] = field(default_factory=set)  # keys of `_prepared`

    @property
    def logits(self) -> Values:
        return self._logits.numpy().copy()  # so that one measure cannot change another's

    @property
    def states(self) -> Values:
        return self._part("states", lambda: plain_pass(self._model, self._tokens[:-1])[1][:, -1])

    @property
    def certainties(self) -> Values:
        def compute() -> Tensor:
            logits = plain_pass(self._model, self._tokens[:-1])[0]
            return certainty(logits[self.trace.spans.r_start - 1 :])

        return self._part("certainties", compute)

    @property
    def rationale_flows(self) -> Values:
        compute = partial(eager_rationale_flows, self._model, self._tokens, self.trace.spans)
        return self._part("rationale_flows", compute)

    def after(self, text: str) -> Values:
        follow_up = tuple(self.encode(text))
        tokens = self.trace.token_ids + follow_up
        self._language.check(tokens)
        return self._part(follow_up, lambda: plain_pass(self._model, tokens)[0][-1])

    def encode(self, text: str) -> list[int]:
        return list(self._language.encoder.vocabulary.continuation(text))

    def forward(self, tokens: Sequence[int]) -> tuple[Values, Values]:
        self._language.check(tokens)
        logits, states = plain_pass(self._model, tokens)
        return logits.numpy(), states.numpy()

    @property
    def _tokens(self) -> tuple[int, ...]:
        """Up to and including the answer's token."""
        return self.trace.token_ids[: self.trace.answer_step + 1]

    def _part(self, key: str | tuple[int, ...], compute: Callable[[], Tensor]) -> Values:
        if key not in self._prepared:
            return compute().numpy()
        self.used.add(key)
        return self._prepared[key].values.float().numpy().copy()


def take_measures(
    model: Any,
    language: Language,
    job: Job,
    logits: Tensor,
    flows: tuple[float, Tensor] | None,
    seconds: float,
    prepared: Preparations | None = None,
) -> Measurement | None:
    """From the logits at the answer step and, if the job wants them, its log-odds and flows.

    `seconds` is the job's share of the pass that gave these. It counts as the time of the flows,
    and without them it is divided among the other measures. The time of something `prepared` is
    divided among the measures that read it.
    """
    if not job.needs_measuring:  # The pass only read its given tokens.
        job.seconds += seconds
        return None
    vocabulary, ready = language.encoder.vocabulary, prepared or {}
    saliency = describe(job.choices, logits, *flows, vocabulary) if flows else None
    readings = {
        name: ModelReading(job.trace, logits, model, language, ready)
        for name in job.measures
        if name != FLOWS
    }
    share = 0.0 if saliency else seconds / len(readings)
    measures = {name: _take(name, reading, share) for name, reading in readings.items()}
    readers = Counter(key for reading in readings.values() for key in reading.used)
    for name, reading in readings.items():
        more = sum(ready[key].seconds / readers[key] for key in reading.used)
        measures[name] = replace(measures[name], seconds=measures[name].seconds + more)
    return Measurement(saliency, seconds if saliency else 0.0, measures)


def _take(name: str, reading: ModelReading, seconds: float) -> Measured:
    started, measure = time.perf_counter(), MEASURES[name]
    try:
        values = np.array(measure().take(reading), dtype=np.float32)
    except Exception as error:  # A measure may be a user's own code, and raise anything.
        raise EngineError(f"The measure {name} raised {type(error).__name__}: {error}") from error
    if values.ndim != len(measure.shape):
        raise EngineError(
            f"The measure {name} gave the shape {values.shape}, but its axes are {measure.shape}."
        )
    if not np.isfinite(values).all():
        raise EngineError(f"The measure {name} gave a value that is not a finite float32 number.")
    return Measured(measure.version, values, seconds + time.perf_counter() - started)


def describe(
    choices: int, logits: Tensor, odds: float, flows: Tensor, vocabulary: Vocabulary
) -> Saliency:
    """The record of one answer step, from its logits [V] and flows [L, H, 3] on the host."""
    if not (math.isfinite(odds) and flows.isfinite().all()):
        raise EngineError(NOT_FINITE.format(what="gradients"))
    logprobs = logits.log_softmax(0)
    values, tokens = (part.tolist() for part in logprobs.topk(min(TOP_TOKENS, len(logprobs))))
    return Saliency(
        log_odds=odds,
        flows=flows.numpy().copy(),
        top_tokens=tuple(
            (token, vocabulary.decode([token]), value)
            for token, value in zip(tokens, values, strict=True)
            if math.isfinite(value)
        ),
        letter_probs=tuple(
            logprobs[list(vocabulary.letter_ids(letter))].exp().sum().item()
            for letter in ascii_uppercase[:choices]
        ),
    )
