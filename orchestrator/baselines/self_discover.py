"""Self-Discover (Zhou et al. 2024): a model composes one plan of reasoning for a whole task."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from orchestrator.answers.thinking import after_thinking
from orchestrator.baselines.modules import MODULES
from orchestrator.baselines.stages import Entry, Finished, Found, Write
from orchestrator.options import Options, option
from orchestrator.spec import MOST_NEW_TOKENS

_SELECT = """\
Here are some reasoning modules, each a way to go about a problem.

{earlier}

Here are some questions from one task.

{questions}

Which modules, out of the whole list, would help most with questions of this kind? \
Select up to {modules}, and give only their numbers. Do not answer the questions."""
_ADAPT = """\
These reasoning modules were selected for a task.

{earlier}

Here are some questions from that task.

{questions}

Reword each module so that it speaks of this task in particular, and would guide somebody \
through any question of this kind. Do not answer the questions."""
_EXAMPLE_STEPS = ("List the legs of the journey", "Find each leg's length", "Add the lengths up")
_COPIES = "copies from the meta-prompt's example, a plan for another task"
_IMPLEMENT = """\
These reasoning modules have been adapted to a task.

{earlier}

Here are some questions from that task.

{questions}

Turn the modules into a plan for answering any question of this kind, as one JSON object. \
Each key says what to do in one step, and its value stays empty, to be filled in later. \
A plan for another task, finding a journey's length, looked like this:

{example}

Write only the plan. Do not answer the questions."""
# Each stage's name, its meta-prompt and the first words of its reply.
_STAGES = (
    ("select", _SELECT, "From the most helpful down, I select module numbers"),
    ("adapt", _ADAPT, "The reworded modules are:"),
    ("implement", _IMPLEMENT, "{"),
)
_FOLLOW = """\
Solve this by following the plan below. Take its steps in order, fill in a value for each, \
and then state the final answer.

{plan}"""


@dataclass(frozen=True)
class SelfDiscover(Options):
    """The settings of Self-Discover, a baseline in which a model writes one plan for the task."""

    name: ClassVar[str] = "self-discover"

    examples: int = option(
        3, "How many unlabelled questions the plan is made from.", within=(1, 100)
    )
    # With no limit, a small model copies out the list.
    modules: int = option(5, "The most reasoning modules to select.", within=(1, len(MODULES)))
    stage_tokens: int = option(
        512, "The most tokens that each stage may write.", within=(1, MOST_NEW_TOKENS)
    )

    def next_stage(
        self, log: Sequence[Entry], questions: Sequence[str], seed: int
    ) -> Write | Found:
        if len(log) == len(_STAGES):
            return Found(_FOLLOW.format(plan=log[-1].text).strip())
        stage, meta_prompt, opening = _STAGES[len(log)]
        text = meta_prompt.format(
            earlier=log[-1].text if log else _listed(range(1, len(MODULES) + 1)),
            modules=self.modules,
            example=json.dumps(dict.fromkeys(_EXAMPLE_STEPS, "")),
            questions="\n\n".join(f"Question: {question}" for question in questions),
        )
        return Write(len(log) + 1, stage, text, opening, self.stage_tokens)

    def read(self, stage: Write, jobs: Sequence[Finished], log: Sequence[Entry]) -> list[Entry]:
        (job,) = jobs
        is_plan = stage.step == len(_STAGES)
        text = (after_thinking(job.output) or stage.opening * is_plan + job.output).strip()
        faults = ["ran out of tokens"] * (job.stop_reason in ("budget", "context"))
        if is_plan and (plan := _json_object(text)):
            text, faults = plan, []
        elif stage.step == 1 and (numbers := _selected(text)):
            surplus = f"It named {len(numbers)} modules, and the first {self.modules} are kept."
            kept = _listed(numbers[: self.modules])
            return [stage.entry(job, kept, surplus if len(numbers) > self.modules else None)]
        else:
            faults += {1: ["names no module"], 2: ["is empty"] * (not text)}.get(
                stage.step, ["is not a JSON object with steps"]
            )
        if is_plan and any(step in text for step in _EXAMPLE_STEPS):
            faults.append(_COPIES)
        note = f"The text {' and '.join(faults)}; it is used as it is." if faults else None
        return [stage.entry(job, text, note)]

    @staticmethod
    def found_nothing(log: Sequence[Entry], prompt: str) -> str | None:
        """Why a finished search's plan is no plan for its task, if it is none."""
        if any(step in prompt for step in _EXAMPLE_STEPS):
            return f"its plan {_COPIES}"
        note = log[-1].note if log else None
        return note and note.replace("The text", "its plan", 1).partition(";")[0]


def _listed(numbers: Iterable[int]) -> str:
    return "\n".join(f"{number}. {MODULES[number - 1]}" for number in numbers)


def _selected(text: str) -> list[int]:
    """The numbers of the first line that has any, or those that open a list's lines if more do."""
    lines = (re.findall(r"\b\d{1,3}\b", line) for line in text.splitlines())
    openings = re.findall(r"^\W*(?:[Mm]odule )?(\d{1,3})\b", text, re.MULTILINE)
    first: list[str] = next(filter(None, lines), [])
    named = map(int, openings if len(openings) > len(first) else first)
    return [number for number in dict.fromkeys(named) if 1 <= number <= len(MODULES)]


def _json_object(text: str) -> str | None:
    """The object that the first brace opens, without any chatter around it, unless it is empty."""
    start = max(text.find("{"), 0)
    try:
        plan, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return text[start:end] if plan and isinstance(plan, dict) else None
