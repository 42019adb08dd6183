"""What an engine knows of any job, whether it writes the tokens or is given them."""

from collections.abc import Sequence
from functools import cached_property

from orchestrator.measures import FLOWS, MEASURES
from orchestrator.traces import Spans, Trace
from workers.engine.encoding import Language
from workers.engine.records import EngineError, Measurement, Result


class Job:
    """Tokens to measure. The subclass `Rationale` has yet to write them."""

    def __init__(
        self,
        tokens: Sequence[int],
        spans: Spans,
        choices: int,
        measures: Sequence[str],
        language: Language,
    ) -> None:
        if unknown := [name for name in measures if name not in MEASURES]:
            raise EngineError(
                f"This worker has no measure named {unknown[0]!r}. It has {', '.join(MEASURES)}."
            )
        self.tokens, self.spans, self.choices = list(tokens), spans, choices
        self.measures = tuple(dict.fromkeys(measures))
        self._language = language
        self.done = True  # it has all its tokens
        self.longest = len(tokens)  # the most that it may come to have
        self.answer_step: int | None = None
        self.given: list[int] = []  # the places of tokens that still lack a log-probability
        self.seconds = 0.0  # its share of the decoding steps, which also read its question

    @property
    def needs_measuring(self) -> bool:
        return self.answer_step is not None and bool(self.measures)

    @property
    def wants_flows(self) -> bool:
        return self.needs_measuring and FLOWS in self.measures

    @property
    def parts(self) -> frozenset[str]:
        """What its measures want the packed pass to prepare."""
        names = self.measures if self.needs_measuring else ()
        return frozenset(part for name in names for part in MEASURES[name].reads)

    @cached_property
    def follow_up(self) -> tuple[int, ...]:
        """Tokens that the packed pass reads after the output. Ask only once the job is done.

        Only one measure's can join the pass, since a second would see the first.
        """
        names = self.measures if self.needs_measuring else ()
        text = next(filter(None, (MEASURES[name].follow_up for name in names)), "")
        tokens = self._language.encoder.vocabulary.continuation(text) if text else ()
        return tokens if len(self.tokens) + len(tokens) <= self._language.context else ()

    @property
    def read_to(self) -> int:
        """How many tokens the measuring pass must read, or 0 if it needs no such pass."""
        if self.follow_up:
            return len(self.tokens) + len(self.follow_up)
        return max([self.answer_step or 0] * self.needs_measuring + self.given[-1:], default=0)

    @property
    def trace(self) -> Trace:
        assert self.answer_step is not None
        return Trace(tuple(self.tokens), self.spans, self.answer_step, self.choices)

    def result(self, measured: Measurement | None) -> Result | Measurement:
        return measured or Measurement(None)


def from_trace(trace: Trace, measures: Sequence[str], language: Language) -> Job:
    spans, last = trace.spans, len(trace.token_ids) - 1
    if not 0 <= spans.q_start <= spans.q_end <= spans.p_start <= spans.p_end <= spans.r_start:
        raise EngineError(f"The question, prompt and rationale are out of order in {spans}.")
    if not 0 < spans.r_start <= trace.answer_step <= last:
        raise EngineError(
            f"The answer step must lie in the rationale, after some input. It is token "
            f"{trace.answer_step:,}, and the rationale is tokens {spans.r_start:,} to {last:,}."
        )
    job = Job(trace.token_ids, spans, trace.choices, measures, language)
    job.answer_step = trace.answer_step
    language.check(trace.token_ids[: max(job.read_to, trace.answer_step + 1)])
    return job
