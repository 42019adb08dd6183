"""The soak's stand-in model, which also takes rationales from the stand-in generation server."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models

from benchmarks import standin
from benchmarks.soak import generator
from orchestrator.models import Model
from orchestrator.settings import Settings
from workers.engine.encoding import Encoder, Language
from workers.engine.generators.rationale import begin
from workers.engine.records import Agreement, Outcome, Request, Result
from workers.loader import Loaded, Progress
from workers.options import WorkerOptions

LOADER = "benchmarks.soak.model:load"
# Real-sized flows, and at most 20 jobs a second for each worker.
BEHAVIOUR = standin.Behaviour(layers=32, heads=32, tokens=150, capacity=8, step_seconds=0.4)


class _Bytes:
    """What the encoder needs of a tokenizer. Importing transformers would slow every restart."""

    is_fast, chat_template = True, None

    def __init__(self) -> None:
        pieces = {f"<0x{byte:02X}>": byte for byte in range(256)}
        self.backend_tokenizer = Tokenizer(models.BPE(pieces, [], byte_fallback=True))
        self.backend_tokenizer.decoder = decoders.ByteFallback()

    def __call__(self, text: str, **_: object) -> dict[str, list[int]]:
        tokens = list(text.encode())
        return {"input_ids": tokens, "special_tokens_mask": [0] * len(tokens)}


@cache
def _language() -> Language:
    return Language(
        Encoder(_Bytes()), frozenset([generator.END]), generator.CONTEXT, generator.END + 1
    )


class _Engine(standin.StandIn):
    @property
    def language(self) -> Language:
        return _language()

    def _outcome(self, request: Any) -> Outcome:
        return _result(request) if isinstance(request, Request) else super()._outcome(request)


def load(model: Model, options: WorkerOptions, settings: Settings, progress: Progress) -> Loaded:
    return Loaded(_Engine(BEHAVIOUR, Path(model.name)), "stand-in", "stand-in")


def expected(request: Request) -> Result:
    """What a lab without faults stores for a job."""
    if request.generator != "server":
        return _result(request)
    rationale, written = begin(request, _language()), []
    for token in generator.continuation(rationale.tokens, rationale.room):
        written.append(token)
        if not rationale.accept(token, 0.0):
            break
    return _result(replace(request, written=tuple(written)))


def _result(request: Request) -> Result:
    """The tokens that a server wrote are appended, so that a wrong or cut reply would show."""
    result = standin.invent(request, BEHAVIOUR)
    if request.written is None:
        return result
    agreement = Agreement(len(request.written), likeliest=1.0, logprob=-0.5, expected=-0.5)
    return replace(result, token_ids=result.token_ids + request.written, agreement=agreement)
