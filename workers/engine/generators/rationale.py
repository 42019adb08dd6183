"""One job's rationale as it grows: when to stop, when to trigger, and where the answer is."""

import math

from orchestrator.answers import Answer, AnswerWatcher, answer_trigger
from orchestrator.answers.kinds import answer_tokens
from orchestrator.answers.thinking import THOUGHTS, Thought
from workers.engine.encoding import Language
from workers.engine.jobs import Job
from workers.engine.records import (
    NOT_FINITE,
    EngineError,
    Measurement,
    Request,
    Result,
    StopReason,
)
from workers.engine.vocabulary import Transcript


class Rationale(Job):
    """Feed `tokens` to the model and give its next token to `accept`, until `done`."""

    def __init__(self, request: Request, language: Language) -> None:
        encoded = language.encoder.encode(request)
        choices = len(request.choices) if request.kind == "choice" else 0
        super().__init__(encoded.tokens, encoded.spans, choices, request.measures, language)
        self.request = request
        self.done = False
        self._answer: str | None = None
        self._logprobs: list[float | None] = []
        self._stop_reason: StopReason = "answer"
        self._watcher = AnswerWatcher(
            request.kind,
            request.choices,
            thinking=encoded.thinking,
            which=request.answer,
            question=request.question,
        )
        self._watched_from = 0  # where in the transcript the watcher's text starts

        vocabulary = language.encoder.vocabulary
        self._transcript = Transcript(vocabulary, self.tokens)
        trigger = request.trigger or answer_trigger(request.kind, request.choices)
        self._trigger = vocabulary.continuation(trigger)
        closing = self._closing(encoded.thinking or THOUGHTS[0])
        if (last := max(*self.tokens, *self._trigger, *closing)) >= language.embeddings:
            raise EngineError(
                f"The tokenizer gives token {last:,}, and the model has embeddings for only "
                f"{language.embeddings:,}. Resize them, or save the model with its own tokenizer."
            )
        room = language.context - len(self.tokens) - len(self._trigger)
        if room < 1:
            raise EngineError(
                f"The input has {len(self.tokens):,} tokens and the answer trigger "
                f"{len(self._trigger)}, which leaves no room for an answer in the model's context "
                f"of {language.context:,}. Shorten the question, or use another model."
            )
        ending = len(closing) + answer_tokens(request.kind)
        self._budget = max(0, min(request.max_new_tokens, room - ending))
        self._stop_at = len(self.tokens) + self._budget
        self.longest = min(self._stop_at + len(self._trigger) + ending, language.context)
        if not self._budget:
            self._out_of_budget()

    @property
    def triggered(self) -> bool:
        return self._stop_reason != "answer"

    @property
    def room(self) -> int:
        """How many tokens the model may yet write before it is interrupted."""
        return self._stop_at - len(self.tokens)

    def accept(self, token: int, logprob: float) -> bool:
        """Take the model's next token. True if the model is to carry on from just that token."""
        if not math.isfinite(logprob):
            raise EngineError(NOT_FINITE.format(what="logits"))
        if token in self._language.end_tokens:
            self._end()
            return False
        self.tokens.append(token)
        self._logprobs.append(logprob)
        if self._take(self._transcript.append(token)):
            return False
        if self.room > 0:
            return True
        if self.triggered:
            self._watcher.feed(self._transcript.flush())
            self._finish(self._watcher.finish(cut=True))
        else:
            self._out_of_budget()
        return False

    def result(self, measured: Measurement | None) -> Result:
        measured = measured or Measurement(None)
        saliency = measured.saliency
        text, ends = self._transcript.text, self._transcript.ends
        rationale, logprob = text, None
        if self.answer_step is not None:
            index = self.answer_step - self.spans.r_start
            rationale = text[: ends[index - 1]] if index else ""
            # The log-odds come from a float32 projection, and tell 1 - p where p rounds to 1.
            logprob = _log_sigmoid(saliency.log_odds) if saliency else self._logprobs[index]
        return Result(
            token_ids=tuple(self.tokens),
            spans=self.spans,
            stop_reason=self._stop_reason,
            output=text,
            rationale=rationale,
            answer=self._answer,
            answer_step=self.answer_step,
            answer_logprob=logprob,
            token_logprobs=tuple(self._logprobs),
            seconds=self.seconds + measured.saliency_seconds,
            saliency=saliency,
            saliency_seconds=measured.saliency_seconds,
            measures=measured.measures,
        )

    def _take(self, piece: str) -> bool:
        """Read the newest text. True if that finished the job."""
        if answer := self._watcher.feed(piece):
            self._finish(answer)
        return self.done

    def _end(self) -> None:
        answer = self._watcher.feed(self._transcript.flush()) or self._watcher.finish()
        if answer or self.triggered:
            self._finish(answer)
        else:
            self._interrupt("end")

    def _out_of_budget(self) -> None:
        # An answer that the cut left open is not taken: "12" might have become "125".
        # Nor is an earlier one under `--answer last`: the model may have been revising it.
        self._interrupt("context" if self._budget < self.request.max_new_tokens else "budget")

    def _closing(self, thought: Thought) -> tuple[int, ...]:
        vocabulary = self._language.encoder.vocabulary
        return vocabulary.continuation(vocabulary.controls(thought.closing))

    def _interrupt(self, reason: StopReason) -> None:
        """Append the answer trigger."""
        self._stop_reason = reason
        self._transcript.flush()
        closing = self._closing(self._watcher.thought) if self._watcher.thought else ()
        for token in closing + self._trigger:
            self.tokens.append(token)
            self._logprobs.append(None)
            self._transcript.append(token)
        asked = self.request
        self._watcher = AnswerWatcher(
            asked.kind, asked.choices, triggered=True, question=asked.question
        )
        self._watched_from = len(self._transcript.text)
        self._stop_at = min(len(self.tokens) + answer_tokens(asked.kind), self.longest)
        if self.room < 1:
            self._finish(None)

    def _finish(self, answer: Answer | None) -> None:
        self.done = True
        self._transcript.flush()
        if answer:
            self._answer = answer.value
            index = self._transcript.token_at(self._watched_from + answer.start)
            self.answer_step = self.spans.r_start + index


class FreeText(Rationale):
    """Text that holds no answer, such as a baseline's proposals and plans.

    It stops at the model's end, at its budget or at the stop text, and is never triggered.
    """

    def _take(self, piece: str) -> bool:
        stop = self.request.free and self.request.free.stop
        if stop and stop in self._transcript.text[-len(piece) - len(stop) :]:
            self._finish(None)
        return self.done

    def _end(self) -> None:
        self._interrupt("end")

    def _interrupt(self, reason: StopReason) -> None:
        self._stop_reason = reason
        self._finish(None)


def begin(request: Request, language: Language) -> Rationale:
    return (FreeText if request.free else Rationale)(request, language)


def _log_sigmoid(x: float) -> float:
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))
