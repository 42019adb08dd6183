"""A stand-in for a model, for exercising the queue and the store: fast, and the same every time.

Start a worker with `--loader benchmarks.standin:load` on a folder from `save`.
"""

import hashlib
import json
import os
import signal
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from orchestrator.measures import FLOWS, MEASURES, Measured
from orchestrator.models import Model, files
from orchestrator.settings import Settings
from orchestrator.traces import Spans, Trace
from workers.engine.records import (
    EngineError,
    Measurement,
    Outcome,
    Request,
    Result,
    Saliency,
    StopReason,
    TokenMap,
)
from workers.loader import Loaded, Progress
from workers.options import WorkerOptions

LOADER = "benchmarks.standin:load"
_SEEDING = "question prompt kind choices layout max_new_tokens system trigger saliency".split()  # noqa: SIM905


@dataclass(frozen=True)
class Behaviour:
    layers: int = 3
    heads: int = 2
    tokens: int = 20  # in a rationale, on average
    capacity: int = 16
    step_seconds: float = 0.0  # a step finishes `capacity` jobs
    # While a file of this name is in the model's folder, no job finishes.
    gate: str | None = None
    # A job whose question and prompt together contain this text has the fault.
    poison: str | None = None
    fault: str = "raise"  # or refuse, hang, kill, nan; or "kill on load", which needs no poison


def save(folder: Path, behaviour: Behaviour | None = None) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(asdict(behaviour or Behaviour())))
    (folder / "model.safetensors").touch()
    return folder


def load(model: Model, options: WorkerOptions, settings: Settings, progress: Progress) -> Loaded:
    folder = files.fetch(model.name, model.revision, settings.cache_dir, object)
    behaviour = Behaviour(**json.loads((folder / "config.json").read_text()))
    if behaviour.fault == "kill on load":
        os.kill(os.getpid(), signal.SIGKILL)
    return Loaded(StandIn(behaviour, folder), "stand-in", "stand-in")


@dataclass(frozen=True)
class _Given:
    trace: Trace
    measures: Sequence[str]


class StandIn:
    def __init__(self, behaviour: Behaviour, folder: Path) -> None:
        self._behaviour = behaviour
        self._gate = folder / behaviour.gate if behaviour.gate else None
        self._waiting: dict[Hashable, Request | _Given] = {}
        self.capacity = behaviour.capacity

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: Hashable, request: Request, urgent: bool = False) -> None:
        self._queue(key, request, urgent)

    def add_trace(
        self, key: Hashable, trace: Trace, measures: Sequence[str], urgent: bool = False
    ) -> None:
        self._queue(key, _Given(trace, measures), urgent)

    def _queue(self, key: Hashable, work: "Request | _Given", urgent: bool) -> None:
        self._waiting = {key: work} | self._waiting if urgent else self._waiting
        self._waiting[key] = work

    def drop(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._waiting.pop(key, None)

    def unstarted(self) -> list[Hashable]:
        return list(self._waiting)[self.capacity :]

    def step(self) -> list[tuple[Hashable, Outcome]]:
        time.sleep(self._behaviour.step_seconds)
        if self._gate and self._gate.exists():
            time.sleep(0.02)
            return []
        batch = islice(self._waiting.items(), self.capacity)
        outcomes = [(key, self._outcome(request)) for key, request in batch]
        self.drop(key for key, _ in outcomes)
        return outcomes

    def token_map(self, tokens: Sequence[int]) -> TokenMap:
        size = len(tokens) - 1
        noise = np.random.default_rng(tokens).random((size, size), dtype=np.float32)
        return TokenMap(tuple(f" {token}" for token in tokens[:-1]), np.tril(noise))

    def _outcome(self, request: "Request | _Given") -> Outcome:
        if isinstance(request, _Given):
            return invent_measures(request.trace, request.measures, self._behaviour)
        poison, fault = self._behaviour.poison, self._behaviour.fault
        if poison is None or poison not in f"{request.question} {request.prompt}":
            return invent(request, self._behaviour)
        if fault == "refuse":
            return EngineError("The stand-in refuses this job.")
        if fault == "nan":
            return replace(invent(request, self._behaviour), answer_logprob=float("nan"))
        if fault == "hang":
            time.sleep(3600)
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ZeroDivisionError("the stand-in trips on this job")


def invent(request: Request, behaviour: Behaviour) -> Result:
    """A result that is noise, seeded by the request. One in twenty has no answer."""
    named = ", ".join(f"{name}={getattr(request, name)!r}" for name in _SEEDING)
    seed = hashlib.md5(
        f"Request({named}){request.free or ''}{request.sample or ''}".encode()
    ).digest()
    random = np.random.default_rng(list(seed))
    length = int(random.integers(2, 2 * behaviour.tokens))
    spans = Spans(q_start=1, q_end=9, p_start=10, p_end=14, r_start=14)
    answers = {"choice": "ABC", "yesno": ("yes", "no")}.get(request.kind, "237")
    answer = answers[int(random.integers(len(answers)))] if random.random() > 0.05 else None
    rationale = " so" * (length - 1)
    odds = float(random.normal(1, 2))
    logprob = float(-np.logaddexp(0, -odds))
    flows = random.random((behaviour.layers, behaviour.heads, 3), dtype=np.float32) * 1e-4
    flows[-1, :, 0] = 0
    letters = (1 / len(request.choices),) * len(request.choices) if request.choices else ()
    saliency = Saliency(odds, flows, ((7, str(answer), logprob),), letters)
    result = Result(
        token_ids=tuple(random.integers(50_000, size=spans.r_start + length).tolist()),
        spans=spans,
        stop_reason="answer" if answer and random.random() < 0.5 else "end",
        output=f"{rationale} {answer}",
        rationale=rationale if answer else f"{rationale} {answer}",
        answer=answer,
        answer_step=spans.r_start + length - 1 if answer else None,
        answer_logprob=logprob if answer else None,
        token_logprobs=tuple((-random.random(length, dtype=np.float32)).tolist()),
        seconds=length / 1000,
        saliency=saliency if answer and request.saliency else None,
        saliency_seconds=length / 4000 if answer and request.saliency else 0.0,
    )
    if result.answer_step is not None and request.free is None:
        trace = Trace(result.token_ids, spans, result.answer_step, len(request.choices))
        others = [name for name in request.measures if name != FLOWS]
        return replace(result, measures=invent_measures(trace, others, behaviour).measures)
    if request.free is None:
        return result
    text = f"Think of {random.integers(40)}.{request.free.stop or ''}"
    unanswered = replace(result, answer=None, answer_step=None, answer_logprob=None, saliency=None)
    stop_reason: StopReason = "answer" if request.free.stop else "end"
    return replace(unanswered, output=text, rationale=text, stop_reason=stop_reason)


def invent_measures(trace: Trace, names: Sequence[str], behaviour: Behaviour) -> Measurement:
    """Noise that is seeded by the tokens. Measures other than flows really run, on such noise."""
    if not names:
        return Measurement(None)
    random = np.random.default_rng(trace.token_ids)
    flows = random.random((behaviour.layers, behaviour.heads, 3), dtype=np.float32) * 1e-4
    saliency = Saliency(float(random.normal(1, 2)), flows, ((7, "7", -0.5),), ())
    reading: Any = SimpleNamespace(
        trace=trace,
        logits=random.normal(size=50).astype(np.float32),
        states=random.normal(size=(behaviour.layers + 1, 8)),
        certainties=random.random(trace.answer_step + 1 - trace.spans.r_start),
        rationale_flows=random.random(flows.shape) * 1e-4,
        after=lambda _: random.normal(size=50),
        encode=lambda text: [len(text)],
    )
    others = {
        name: Measured(one.version, np.asarray(one().take(reading), np.float32), 0.001)
        for name in names
        if (one := MEASURES[name]).name != FLOWS
    }
    return Measurement(saliency, 0.002, others) if FLOWS in names else Measurement(None, 0, others)
