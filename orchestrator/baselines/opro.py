"""OPRO (Yang et al. 2023): a model proposes prompts from earlier ones and their training scores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from orchestrator.answers.thinking import after_thinking
from orchestrator.baselines.stages import (
    SCORE,
    Entry,
    Finished,
    Found,
    Score,
    Write,
)
from orchestrator.errors import BadSetting
from orchestrator.options import Options, option
from orchestrator.prompts.choosing import MOST_PROMPTS
from orchestrator.prompts.texts import MAX_PROMPT
from orchestrator.spec import MOST_NEW_TOKENS

PROPOSE = "propose"
_OPEN, _CLOSE = "<instruction>", "</instruction>"
# Asked for a "prompt", a small model writes another question.
_META_PROMPT = """\
A student answers questions of one kind. Before each answer, the student reads out the same short \
instruction on how to think. We are looking for the instruction that gives the most right answers.
{examples}
These instructions have been tried. A score is the percentage of right answers, and the best come \
last.

{scored}

Write one new instruction on how to think, which differs from these and would score higher. \
It must be general advice that suits every question of this kind. It must not be a question, \
nor mention any of them. Put it between {open} and {close}."""


@dataclass(frozen=True)
class Opro(Options):
    """The settings of OPRO, a baseline in which a model proposes ever better prompts.

    The defaults are its authors'. A training option that is None is chosen to suit the task.
    """

    name: ClassVar[str] = "opro"

    start: tuple[str, ...] = option(
        ("Let's solve the problem.",),
        "A prompt to start from. Repeat it for more.",
        longest=MAX_PROMPT,
    )
    steps: int = option(200, "How many steps the search takes.", within=(0, 10_000))
    proposals: int = option(8, "How many prompts each step proposes.", within=(1, MOST_PROMPTS))
    best_shown: int = option(20, "How many earlier prompts the proposer sees.", within=(1, 1000))
    examples: int = option(3, "How many training questions the proposer sees.", within=(0, 100))
    temperature: float = option(1.0, "The proposer's sampling temperature.", within=(0, 10))
    max_characters: int = option(
        500, "A proposal with more characters is dropped.", within=(1, MAX_PROMPT)
    )
    proposal_tokens: int = option(
        200, "The most tokens that a proposal may have.", within=(1, MOST_NEW_TOKENS)
    )
    train_share: float | None = option(
        None,
        "The share of the training split to search on. Default: 0.035 if it has at least 5,000 "
        "questions, and otherwise 0.2.",
        within=(0.0001, 1),
    )
    train_limit: int | None = option(
        None, "The most training questions to search on.", within=(1, 1_000_000)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= (count := len(self.start)) <= MOST_PROMPTS:
            raise BadSetting("start", f"gives {count} prompts. Give from 1 to {MOST_PROMPTS}.")

    def next_stage(
        self, log: Sequence[Entry], questions: Sequence[str], seed: int
    ) -> Write | Score | Found:
        if not log:
            return Score(0, self.start)
        last = log[-1]
        kept = (one for one in log if (one.step, one.stage, one.note) == (last.step, PROPOSE, None))
        if last.stage == PROPOSE and (prompts := tuple(str(one.text) for one in kept)):
            return Score(last.step, prompts)
        best = ranked(log)
        if last.step >= self.steps:
            return Found(str(best[0].text))
        step = last.step + 1
        places = sorted(range(len(questions)), key=lambda i: _seed(seed, step, "example", i))
        return Write(
            step=step,
            stage=PROPOSE,
            input=_meta_prompt(
                best[: self.best_shown], [questions[i] for i in places[: self.examples]]
            ),
            opening=f"Here is better general advice on how to think:\n{_OPEN}",
            tokens=self.proposal_tokens,
            temperature=float(self.temperature),
            seeds=tuple(_seed(seed, step, "proposal", i) for i in range(self.proposals)),
            stop=_CLOSE,
        )

    def read(self, stage: Write, jobs: Sequence[Finished], log: Sequence[Entry]) -> list[Entry]:
        seen = {_folded(str(one.text)) for one in log if one.stage == SCORE}
        entries = []
        for job in jobs:
            output = after_thinking(job.output) or job.output
            text = output.partition(_CLOSE)[0].rpartition(_OPEN)[2].replace("\r\n", "\n").strip()
            note = self._objection(text, job.stop_reason, seen)
            if note is None:
                seen.add(_folded(text))
            entries.append(stage.entry(job, text, note))
        return entries

    @staticmethod
    def found_nothing(log: Sequence[Entry], prompt: str) -> str | None:
        """Why a finished search's prompt is no finding of its own, if it is none."""
        is_start = any(best.step == 0 for best in ranked(log)[:1])
        return "no proposal beat the starting prompt" if is_start else None

    def _objection(self, text: str, stop_reason: str, seen: set[str]) -> str | None:
        if stop_reason == "failed":
            return "failed"
        if len(text) > self.max_characters:
            return "too long"
        if stop_reason in ("budget", "context"):
            return "unfinished"
        if not text:
            return "empty"
        return "repeat" if _folded(text) in seen else None


PRESETS = {"paper": Opro(), "small": replace(Opro(), steps=3, proposals=3, train_limit=10)}


def ranked(log: Sequence[Entry]) -> list[Entry]:
    """The scored prompts, best first. A tie goes to the earliest."""
    scored = (one for one in log if one.stage == SCORE)
    return sorted(scored, key=lambda one: -one.accuracy)


def _meta_prompt(best: Sequence[Entry], questions: Sequence[str]) -> str:
    examples = "".join(f"\nQuestion: {question}\n" for question in questions)
    return _META_PROMPT.format(
        examples=examples and f"\nHere are some of the questions.\n{examples}",
        scored="\n\n".join(
            f"{_OPEN}{one.text}{_CLOSE}\nScore: {100 * one.accuracy:.0f}" for one in reversed(best)
        ),
        open=_OPEN,
        close=_CLOSE,
    )


def _seed(*parts: object) -> int:
    """48 bits, which JSON carries exactly in any language."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6])


def _folded(text: str) -> str:
    return " ".join(text.split())
