"""The obvious computation: `generate`, then eager attention with every matrix kept, job by job.

Tests hold the fast route to it, and it runs the models that the fast route cannot.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orchestrator.traces import Trace
from workers.engine.attention import without_cudnn
from workers.engine.budget import is_out_of_memory
from workers.engine.encoding import Language
from workers.engine.generators.rationale import Rationale
from workers.engine.generators.sampling import Sampler, draw_for
from workers.engine.generators.written import Written, start
from workers.engine.host import free_host_memory
from workers.engine.jobs import Job, from_trace
from workers.engine.measures.agreement import judge
from workers.engine.measures.eager import eager_bytes as eager_bytes
from workers.engine.measures.eager import eager_flows as eager_flows
from workers.engine.measures.eager import eager_saliency as eager_saliency
from workers.engine.measures.eager import plain_pass
from workers.engine.measures.reading import take_measures
from workers.engine.records import (
    NOT_FINITE,
    EngineError,
    Measurement,
    Outcome,
    Request,
    TokenMap,
)
from workers.engine.vocabulary import Transcript


class ReferenceEngine:
    """Implements `records.Engine`. `seconds` totals the time of generation and of saliency."""

    capacity = 1
    kernels: tuple[str, ...] = ()

    def __init__(self, model: Any, language: Language, decoding: str = "eager") -> None:
        self.model, self.language = model, language
        self.seconds = {"generation": 0.0, "saliency": 0.0}
        self._decoding = decoding  # transformers' name for the attention that `generate` uses
        self._waiting: OrderedDict[Hashable, Callable[[], Job]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: Hashable, request: Request, urgent: bool = False) -> None:
        self._waiting[key] = lambda: start(request, self.language)
        self._waiting.move_to_end(key, last=not urgent)

    def add_trace(
        self, key: Hashable, trace: Trace, measures: Sequence[str], urgent: bool = False
    ) -> None:
        self._waiting[key] = lambda: from_trace(trace, measures, self.language)
        self._waiting.move_to_end(key, last=not urgent)

    def drop(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._waiting.pop(key, None)

    def unstarted(self) -> list[Hashable]:
        return list(self._waiting)

    def step(self) -> list[tuple[Hashable, Outcome]]:
        if not self._waiting:
            return []
        key, make = self._waiting.popitem(last=False)
        try:
            started = time.perf_counter()
            job = make()
            if isinstance(job, Rationale):
                self.model.set_attn_implementation(self._decoding)
                while not job.done:
                    _generate(self.model, job)
            if isinstance(job, Written) and job.given:
                logits = plain_pass(self.model, job.tokens[: job.given[-1]])[0]
                job.judged(*judge([job], [logits[[place - 1 for place in job.given]]])[0])
            job.seconds = time.perf_counter() - started
            self.seconds["generation"] += job.seconds
            return [(key, job.result(self.measure(job)))]
        except EngineError as error:
            return [(key, error)]
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            size = f"{len(job.tokens):,} tokens"
            return [(key, EngineError(f"Out of memory with this job of {size} alone: {error}"))]

    def token_map(self, tokens: Sequence[int]) -> TokenMap:
        needed = eager_bytes(self.model, len(tokens))
        too_large = EngineError(
            f"A token map keeps every attention matrix, and for {len(tokens):,} tokens needs about "
            f"{needed / 1e9:.1f} GB more than the model. There is no room: map a shorter job."
        )
        # A host that runs out of memory raises nothing: it kills the process.
        if self.model.device.type == "cpu" and needed > free_host_memory():
            raise too_large
        try:
            _, _, maps = eager_saliency(self.model, tokens)
        except torch.OutOfMemoryError:
            raise too_large from None
        saliency = torch.stack([layer.mean(0).cpu() for layer in maps]).mean(0)
        if not saliency.isfinite().all():
            raise EngineError(NOT_FINITE.format(what="gradients"))
        transcript = Transcript(self.language.encoder.vocabulary, ())
        for token in tokens[:-1]:
            transcript.append(token)
        transcript.flush()
        pieces = (transcript.text[start:end] for start, end in pairwise([0, *transcript.ends]))
        return TokenMap(tuple(pieces), saliency.numpy())

    def measure(self, job: Job) -> Measurement | None:
        if not job.needs_measuring:
            return None
        started = time.perf_counter()
        tokens = job.tokens[: job.trace.answer_step + 1]
        if job.wants_flows:
            logits, odds, flows = eager_flows(self.model, tokens, job.spans)
        else:
            logits = plain_pass(self.model, tokens[:-1])[0][-1]
        found = (odds, flows) if job.wants_flows else None
        seconds = time.perf_counter() - started
        self.seconds["saliency"] += seconds
        return take_measures(self.model, self.language, job, logits, found, seconds)


@without_cudnn()
def _generate(model: Any, rationale: Rationale) -> None:
    """Decode until the rationale is done, or has gained a trigger."""
    going = True

    def watch(tokens: Tensor, logits: Tensor) -> Tensor:
        nonlocal going
        # `generate` may compute one more step before it looks at `stop`.
        if not going:
            return logits
        draw = draw_for(rationale.request, len(rationale.tokens))
        best = Sampler({0: draw} if draw else {}, logits.device).choose(logits)
        going = rationale.accept(int(best), logits[0].log_softmax(0)[best].item())
        return torch.zeros_like(logits).scatter_(1, best[:, None], 1.0)

    def stop(tokens: Tensor, logits: Tensor, **_: Any) -> Tensor:
        return torch.tensor([not going], device=tokens.device)

    tokens = torch.tensor([rationale.tokens], device=model.device)
    model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=rationale.room,
        logits_processor=[watch],
        stopping_criteria=[stop],
    )


def disagreement(flows: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    """The worst error of a head, relative to its flow or a thousandth of the job's largest."""
    floor = max(float(reference.max()) / 1000, float(np.finfo(np.float32).tiny))
    return float((np.abs(flows - reference) / np.maximum(reference, floor)).max())
