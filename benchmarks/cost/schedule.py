"""The passes that the real scheduler makes of some jobs. The model and the text are stand-ins."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.cost.passes import CONTEXT, Pricer
from benchmarks.engine.workloads import random_jobs
from orchestrator.answers.kinds import answer_tokens
from orchestrator.traces import Spans
from workers.engine.encoding import Language
from workers.engine.fast import FastEngine
from workers.engine.generators.decoding import Feed
from workers.engine.generators.rationale import Rationale
from workers.engine.jobs import Job
from workers.engine.measures.packing import PackMeasurer, lay_out
from workers.engine.records import EngineError, Request, run
from workers.engine.rows import Row

_TRIGGER = 7  # tokens


@dataclass
class Schedule:
    """Passes are of three kinds: a `step` that reads questions too, a `burst`, and `saliency`."""

    jobs: int
    tokens: int = 0  # that were written
    counts: Counter[str] = field(default_factory=Counter)
    # Of each kind: every so many passes, as their feeds or suffixes.
    kept: dict[str, list[Sequence[Any]]] = field(default_factory=dict)
    padded_shapes: set[tuple[int, int, int]] = field(default_factory=set)  # of decoding attention

    def note(self, kind: str, parts: Sequence[Any], every: int) -> None:
        if self.counts[kind] % every == 0:
            self.kept.setdefault(kind, []).append(parts)
        self.counts[kind] += 1

    def sample(self, kind: str, count: int) -> list[Sequence[Any]]:
        """Passes of a kind at evenly spaced quantiles of their size, smallest first."""
        passes = sorted(self.kept[kind], key=lambda parts: _size(kind, parts))
        return [passes[(2 * index + 1) * len(passes) // (2 * count)] for index in range(count)]


def _size(kind: str, parts: Sequence[Any]) -> int:
    """Its tokens, or for a burst, where each row has one, the keys that they read."""
    return sum(part.start if kind == "burst" else len(part.tokens) for part in parts)


class _Scripted(Rationale):
    """Spends its budget, gains a trigger, and answers at once, as random weights would."""

    def __init__(self, request: Request, language: Language) -> None:
        question, prompt = request.question.split(), request.prompt.split()
        start, end = len(question) + 2, len(question) + 2 + len(prompt)
        spans = Spans(1, start - 1, start, end, end)
        tokens = [0, *map(hash, question), 0, *map(hash, prompt)]
        Job.__init__(self, tokens, spans, 0, ["flows"], language)
        self.request, self.done = request, False
        self._stop_at = end + max(1, request.max_new_tokens)
        self.longest = self._stop_at + _TRIGGER + answer_tokens("number")

    def accept(self, token: int, logprob: float) -> bool:
        self.tokens.append(token)
        if len(self.tokens) < self._stop_at:
            return True
        if len(self.tokens) == self._stop_at:
            self.tokens += [token] * _TRIGGER
        else:
            self.done, self.answer_step = True, len(self.tokens) - 1
        return False

    def result(self, measured: Any) -> Any:
        return len(self.tokens) - self.spans.r_start - _TRIGGER


def typical_jobs(questions: int) -> list[Request]:
    """Nine prompts for each question of 50 to 130 tokens, and rationales of about 240 tokens."""
    draw = random.Random(0)
    return [
        replace(job, max_new_tokens=min(512, round(draw.gammavariate(3, 82))))
        for job in random_jobs(questions)
    ]


def schedule(pricer: Pricer, jobs: Sequence[Request]) -> Schedule:
    found = Schedule(len(jobs))
    every = 1 + len(jobs) // 2000  # Keeping all of a long run's passes would take a gigabyte.

    class Step:
        def __init__(self, model: Any, cache: Any, feeds: Sequence[Feed], *_: Any) -> None:
            self.feeds = feeds

        def predict(self, steps: int, draws: Any) -> tuple[Tensor, Tensor]:
            feeds = self.feeds
            for _, members in groupby(feeds, lambda feed: feed.group):
                counts, widths = zip(*((len(f.tokens), len(f.pages)) for f in members), strict=True)
                found.padded_shapes.add((len(counts), max(counts), max(widths)))
            found.note("step" if steps == 1 else "burst", feeds, every)
            zeros = torch.zeros(sum(feed.predictions for feed in feeds), steps)
            return zeros.long(), zeros

    def measure(self: Any, rows: Sequence[Row]) -> list[Any]:
        suffixes = (member.suffix for member in lay_out(rows)[0])
        found.note("saliency", [replace(one, pages=[*one.pages]) for one in suffixes], every)
        return [row.job.result(None) for row in rows]

    language: Any = type("Language", (), {"context": CONTEXT})
    with (
        patch("workers.engine.generators.decoder.Step", Step),
        patch("workers.engine.fast.start", _Scripted),
        patch.object(PackMeasurer, "measure", measure),
    ):
        written: list[Any] = run(
            FastEngine(pricer.model, language, pricer.layers, pricer.budget), jobs
        )
    if errors := [outcome for outcome in written if isinstance(outcome, EngineError)]:
        raise errors[0]
    found.tokens = sum(written)
    return found
