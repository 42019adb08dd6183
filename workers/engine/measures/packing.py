"""Measures a pack of jobs with one forward pass, from which all their measures are taken."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from workers.engine.cache import PagedCache
from workers.engine.cpu.linear import UNTAPED, Tape
from workers.engine.encoding import Language
from workers.engine.generators.rationale import Rationale
from workers.engine.generators.written import Written
from workers.engine.gpu.kernels import Kernels
from workers.engine.jobs import Job
from workers.engine.measures.agreement import judge
from workers.engine.measures.flows import Pass, Suffix
from workers.engine.measures.reading import Prepared, take_measures
from workers.engine.measures.tokens import certainty, head_inputs, logits_of, loss_gradient
from workers.engine.records import Agreement, EngineError, Outcome
from workers.engine.rows import Row


def passes_of(job: Job) -> tuple[bool, bool]:
    """Whether the job needs a backward pass from its answer, and one from its whole rationale."""
    return job.wants_flows, "rationale_flows" in job.parts


@dataclass(eq=False)
class Member:
    """One job of a pack."""

    job: Job
    suffix: Suffix
    offset: int  # added to a token's index in the job, it gives the token's place in the pass
    prepared: dict[str | tuple[int, ...], Prepared] = field(default_factory=dict)

    @property
    def step(self) -> int:
        """The index of the answer's token or, with no answer, of the last token to predict."""
        return self.suffix.start + len(self.suffix.tokens) - self.suffix.tail

    @property
    def rationale(self) -> range:
        """The indices of the rationale's tokens, the answer's included."""
        return range(self.job.spans.r_start, self.step + 1)

    def predicting(self, indices: Sequence[int]) -> list[int]:
        """The places in the pass whose states predict some of its tokens."""
        return [self.offset + index - 1 for index in indices]


@dataclass(frozen=True, eq=False)
class PackMeasurer:
    model: Any
    language: Language
    cache: PagedCache
    tape: Tape
    tile: int
    kernels: Kernels

    def measure(self, rows: Sequence[Row]) -> list[Outcome]:
        """The rows are sorted by the length of their suffixes, and agree in `passes_of`."""
        started = time.perf_counter()
        members, slots = lay_out(rows)
        from_answer, from_rationale = passes_of(rows[0].job)
        followed = [one for one in members if one.job.follow_up]
        with self.tape.replaying(slots), head_inputs(self.model) as heads:
            passed = Pass(
                *(self.model, self.cache, [one.suffix for one in members], self.tile),
                backward=from_answer or from_rationale,
                kernels=self.kernels,
                also=[one.offset + one.job.read_to - 1 for one in followed],
                states=any("states" in one.job.parts for one in members),
            )
        found: list[tuple[float, Tensor] | None] = [None] * len(members)
        if from_answer:
            odds = passed.log_odds([one.job.tokens[one.step] for one in members])
            flows = passed.flows(odds, torch.ones_like(odds), again=from_rationale)
            found = list(zip(odds.tolist(), flows, strict=True))
        logits = passed.logits.detach().cpu()
        per_token = (time.perf_counter() - started) / len(slots)

        for one, after in zip(followed, logits[len(members) :], strict=True):
            one.prepared[one.job.follow_up] = Prepared(after, per_token * len(one.job.follow_up))
        for one, *layers in zip(members, *passed.states, strict=True) if passed.states else ():
            one.prepared["states"] = Prepared(torch.stack(layers))
        _prepare(members, "certainties", partial(self._certainties, heads[0]))
        _prepare(members, "rationale_flows", partial(self._rationale_flows, passed, heads[0]))
        judged = self._judge(members, heads[0])

        outcomes: list[Outcome] = []
        for one, own, measured in zip(members, logits, found, strict=False):
            job = one.job
            # Reading a question is part of generating, unless the trace was given.
            question = 0.0 if isinstance(job, Rationale) else job.seconds
            seconds = question + per_token * (len(one.suffix.tokens) - len(job.follow_up))
            try:
                if isinstance(job, Written) and job in judged:
                    job.judged(*judged[job])
                taken = own, measured, seconds, one.prepared
                outcomes.append(job.result(take_measures(self.model, self.language, job, *taken)))
            except EngineError as error:
                outcomes.append(error)
        return outcomes

    def _certainties(self, states: Tensor, members: Sequence[Member]) -> Sequence[Tensor]:
        places = [place for one in members for place in one.predicting(one.rationale)]
        values = torch.cat([certainty(part) for part in logits_of(self.model, states[0, places])])
        return torch.split(values.cpu(), [len(one.rationale) for one in members])

    def _rationale_flows(
        self, passed: Pass, states: Tensor, members: Sequence[Member]
    ) -> Sequence[Tensor]:
        places = [place for one in members for place in one.predicting(one.rationale)]
        tokens = torch.tensor([one.job.tokens[i] for one in members for i in one.rationale])
        counts = torch.tensor([len(one.rationale) for one in members])
        gradient = torch.zeros_like(states, dtype=torch.float32)
        gradient[0, places] = loss_gradient(self.model, states[0, places], tokens)
        # Flows are proportional to the loss, so those of a sum give those of a mean.
        return list(passed.flows(states, gradient) / counts[:, None, None, None])

    def _judge(
        self, members: Sequence[Member], states: Tensor
    ) -> dict[Written, tuple[list[float], Agreement]]:
        started = time.perf_counter()
        given = {one.job: one for one in members if isinstance(one.job, Written) and one.job.given}
        jobs = list(given)
        places = [place for job, one in given.items() for place in one.predicting(job.given)]
        found = judge(jobs, logits_of(self.model, states[0, places])) if jobs else []
        for job in jobs:
            job.seconds += (time.perf_counter() - started) * len(job.given) / len(places)
        return dict(zip(jobs, found, strict=True))


def lay_out(rows: Sequence[Row]) -> tuple[list[Member], list[int]]:
    """The pack's members, and the slot on the tape of each of its tokens."""
    members: list[Member] = []
    slots: list[int] = []
    for row in rows:
        job, end = row.job, row.shared + row.suffix_length
        tokens = [*job.tokens, *job.follow_up][row.shared : end]
        taped = row.slots + [UNTAPED] * (len(tokens) - len(row.slots))
        tail = end - min(job.answer_step or end, end)
        suffix = Suffix(row.shared, tokens, row.prefix.pages, job.spans, UNTAPED not in taped, tail)
        members.append(Member(job, suffix, len(slots) - row.shared))
        slots += taped
    return members, slots


def _prepare(
    members: Sequence[Member], part: str, compute: Callable[[Sequence[Member]], Sequence[Tensor]]
) -> None:
    """Compute a part for the jobs that want it, and share its time by their rationales' lengths."""
    if wanting := [one for one in members if part in one.job.parts]:
        started = time.perf_counter()
        found = compute(wanting)
        per_token = (time.perf_counter() - started) / sum(len(one.rationale) for one in wanting)
        for one, values in zip(wanting, found, strict=True):
            one.prepared[part] = Prepared(values, per_token * len(one.rationale))
