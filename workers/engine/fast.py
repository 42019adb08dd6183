"""The fast route: keeps a decoding batch full, and measures rationales and traces in packs."""

import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from orchestrator.traces import Trace
from workers.engine.budget import Budget, is_out_of_memory
from workers.engine.cache import PAGE, LayerShape, PagedCache
from workers.engine.cpu.kernels import CpuKernels
from workers.engine.cpu.linear import FrozenLinear, Tape
from workers.engine.encoding import Language
from workers.engine.generators.decoder import Decoder
from workers.engine.generators.written import start
from workers.engine.host import host_has_room
from workers.engine.jobs import Job, from_trace
from workers.engine.measures.packing import PackMeasurer, passes_of
from workers.engine.records import EngineError, Outcome, Request, TokenMap
from workers.engine.reference import ReferenceEngine
from workers.engine.rows import Row, Rows

_PATIENCE = 48  # steps that an answered job waits for others to fill its pack
_RECOVERY = 500  # steps without running out of memory, after which a halved batch doubles again


class FastEngine:
    """Implements `records.Engine`. `seconds` totals the time of generation and of saliency.

    `kernels` names the fast kernels that it uses. It trusts them: `gpu.vetting` checks them.
    """

    def __init__(
        self,
        model: Any,
        language: Language,
        layers: Sequence[LayerShape],
        budget: Budget,
        linears: Sequence[FrozenLinear] = (),
        kernels: Sequence[str] = (),
    ) -> None:
        self.model, self.language, self.budget = model, language, budget
        self.kernels = tuple(kernels)
        self.seconds = {"generation": 0.0, "saliency": 0.0}
        self._cache = PagedCache(layers, budget.pages, budget.bags, budget.on_demand)
        self._tape = Tape(linears, budget.tape_bytes, host_has_room)
        self._kernels = CpuKernels(kernels, model.modules(), layers)
        self._rows = Rows(self._cache, self._tape, overrun=budget.burst)
        self._decoder = Decoder(
            model, self._cache, self._tape, budget, language.context, self._kernels
        )
        self._measurer = PackMeasurer(
            model, language, self._cache, self._tape, budget.tile, self._kernels
        )
        self._waiting: deque[tuple[Hashable, Job]] = deque()
        self._finished: dict[Hashable, Outcome] = {}
        self._urgent: set[Hashable] = set()
        self._halvings: Counter[str] = Counter()
        self._calm_steps = self._steps_waited = 0

    @property
    def capacity(self) -> int:
        return self.budget.rows

    def __len__(self) -> int:
        rows = self._rows
        return len(self._waiting) + len(rows.decoding) + len(rows.answered) + len(self._finished)

    def add(self, key: Hashable, request: Request, urgent: bool = False) -> None:
        self._enqueue(key, lambda: start(request, self.language), urgent)

    def add_trace(
        self, key: Hashable, trace: Trace, measures: Sequence[str], urgent: bool = False
    ) -> None:
        self._enqueue(key, lambda: from_trace(trace, measures, self.language), urgent)

    def drop(self, keys: Iterable[Hashable]) -> None:
        unwanted = set(keys)
        self._urgent -= unwanted
        self._waiting = deque(job for job in self._waiting if job[0] not in unwanted)
        self._finished = {key: done for key, done in self._finished.items() if key not in unwanted}
        for row in self._rows.decoding + self._rows.answered:
            if row.key in unwanted:
                self._rows.remove(row)

    def unstarted(self) -> list[Hashable]:
        held = [*((row.key, row.job) for row in self._rows.decoding), *self._waiting]
        keys = [key for key, job in held if not job.seconds]
        return sorted(keys, key=lambda key: key not in self._urgent)

    def step(self) -> list[tuple[Hashable, Outcome]]:
        self._admit()
        if self._saliency_is_due():
            self._attempt("saliency", self._measure, self._next_pack())
        elif self._rows.decoding:
            self._attempt("generation", self._decode, self._next_rows())
        finished, self._finished = self._finished, {}
        self._urgent -= finished.keys()
        return list(finished.items())

    def token_map(self, tokens: Sequence[int]) -> TokenMap:
        return ReferenceEngine(self.model, self.language).token_map(tokens)

    def _enqueue(self, key: Hashable, make: Callable[[], Job], urgent: bool) -> None:
        try:
            job = make()
        except EngineError as error:
            self._finished[key] = error
            return
        if job.done and not job.read_to:
            self._finished[key] = job.result(None)
        elif (pages := self._rows.pages_alone(job)) > self._cache.pages:
            remedy = "Shorten the question" if job.done else "Lower --max-new-tokens"
            self._finished[key] = EngineError(
                f"The job may need {pages * PAGE:,} tokens of cache, and this worker's memory "
                f"holds {self._cache.pages * PAGE:,}. {remedy}, or use a worker with more memory."
            )
        elif urgent:
            self._urgent.add(key)
            self._waiting.appendleft((key, job))
        else:
            self._waiting.append((key, job))

    @property
    def _rows_at_once(self) -> int:
        return max(1, (self.budget.rows + len(self._urgent)) >> self._halvings["generation"])

    @property
    def _step_tokens(self) -> int:
        return max(1, self.budget.step_tokens >> self._halvings["generation"])

    @property
    def _pack_tokens(self) -> int:
        return self.budget.saliency_tokens >> self._halvings["saliency"]

    def _admit(self) -> None:
        self._waiting.extendleft(self._rows.make_room())
        while (
            self._waiting
            and len(self._rows.decoding) < self._rows_at_once
            and self._rows.admit(*self._waiting[0])
        ):
            self._waiting.popleft()

    def _saliency_is_due(self) -> bool:
        answered = self._rows.answered
        self._steps_waited = self._steps_waited + 1 if answered else 0
        return bool(answered) and (
            not self._rows.decoding
            or self._steps_waited > _PATIENCE
            or sum(row.suffix_length for row in answered) >= self._pack_tokens
            or any(row.key in self._urgent for row in answered)
        )

    def _next_rows(self) -> list[Row]:
        urgent = [row for row in self._rows.decoding if row.key in self._urgent]
        others = [row for row in self._rows.decoding if row.key not in self._urgent]
        # On a CPU a step's time grows with its rows, so the others would hold urgent ones up.
        alone = urgent and self.budget.burst == 1
        return (urgent if alone else urgent + others)[: self._rows_at_once]

    def _next_pack(self) -> list[Row]:
        """All its jobs need the same backward passes, so none pays for another's."""
        first, *others = sorted(self._rows.answered, key=lambda row: row.key not in self._urgent)
        pack, room = [first], self._pack_tokens - first.suffix_length
        for row in others:
            if row.suffix_length <= room and passes_of(row.job) == passes_of(first.job):
                pack.append(row)
                room -= row.suffix_length
        return sorted(pack, key=lambda row: row.suffix_length)

    def _attempt(self, phase: str, work: Callable[[list[Row]], None], rows: list[Row]) -> None:
        """Do `work`. If memory runs out, halve the phase's batches; the next step tries again."""
        started = time.perf_counter()
        try:
            work(rows)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            self._calm_steps = 0
            if len(rows) > 1 or (phase == "generation" and self._step_tokens > 1):
                self._halvings[phase] += 1
            elif rows[0] in self._rows.decoding + self._rows.answered:
                self._fail_for_memory(rows[0], phase, error)
        else:
            self._calm_steps += 1
            if self._calm_steps % _RECOVERY == 0:
                self._halvings -= Counter(self.seconds.keys())
        self.seconds[phase] += time.perf_counter() - started

    def _fail_for_memory(self, row: Row, phase: str, error: RuntimeError) -> None:
        del self._halvings[phase]  # This job was the cause, not the batch's size.
        tokens = len(row.job.tokens)
        message = f"Out of memory in {phase}, with this job of {tokens:,} tokens alone: {error}"
        self._finish(row, EngineError(message))

    def _decode(self, rows: list[Row]) -> None:
        rows = self._settle(rows, self._decoder.feed(rows, self._step_tokens))
        if self.budget.burst > 1:
            self._settle(rows, self._decoder.burst(rows, self.budget.burst))

    def _settle(self, rows: list[Row], failed: dict[Row, EngineError]) -> list[Row]:
        """Move on the rows that have stopped decoding, and return the others."""
        going = []
        for row in rows:
            if row in failed:
                self._finish(row, failed[row])
            elif not row.job.done or row.prefix.fed < row.shared:
                going.append(row)
            elif row.job.read_to:
                self._rows.await_saliency(row)
            else:
                self._finish(row, row.job.result(None))
        return going

    def _measure(self, rows: list[Row]) -> None:
        outcomes = self._measurer.measure(rows)
        self._steps_waited = 0
        for row, outcome in zip(rows, outcomes, strict=True):
            self._finish(row, outcome)

    def _finish(self, row: Row, outcome: Outcome) -> None:
        self._rows.remove(row)
        self._finished[row.key] = outcome
