"""Self-Discover (Zhou et al. 2024): a model composes one plan of reasoning for a whole task."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from orchestrator.baselines.modules import MODULES
from orchestrator.baselines.stages import Found, Write, after_thinking, check_ranges
from orchestrator.dispatch.planning import MOST_NEW_TOKENS
from orchestrator.store.baselines import Entry, Finished

_SELECT = """\
Here are some reasoning modules, each a way to go about a problem.

{earlier}

Here are some questions from one task.

{questions}

Select the few modules that would help most with questions of this kind. Copy each one out. \
Do not answer the questions."""
_ADAPT = """\
These reasoning modules were selected for a task.

{earlier}

Here are some questions from that task.

{questions}

Reword each module so that it speaks of this task in particular, and would guide somebody \
through any question of this kind. Do not answer the questions."""
_IMPLEMENT = """\
These reasoning modules have been adapted to a task.

{earlier}

Here are some questions from that task.

{questions}

Turn the modules into a plan for answering any question of this kind, as one JSON object. \
Each key says what to do in one step, and its value stays empty, to be filled in later. \
A plan for another task, finding a journey's length, looked like this:

{{"List the legs of the journey": "", "Find each leg's length": "", "Add the lengths up": ""}}

Write only the plan. Do not answer the questions."""
# Each stage's name, its meta-prompt and the first words of its reply.
_STAGES = (
    ("select", _SELECT, "The most helpful modules are:"),
    ("adapt", _ADAPT, "The reworded modules are:"),
    ("implement", _IMPLEMENT, "{"),
)
_FOLLOW = """\
Solve this by following the plan below. Take its steps in order, fill in a value for each, \
and then state the final answer.

{plan}"""


@dataclass(frozen=True)
class SelfDiscover:
    name: ClassVar[str] = "self-discover"

    examples: int = 3
    stage_tokens: int = 512

    def __post_init__(self) -> None:
        check_ranges(self, examples=(1, 100), stage_tokens=(1, MOST_NEW_TOKENS))

    def next_stage(
        self, log: Sequence[Entry], questions: Sequence[str], seed: int
    ) -> Write | Found:
        if len(log) == len(_STAGES):
            return Found(_FOLLOW.format(plan=log[-1].text).strip())
        stage, meta_prompt, opening = _STAGES[len(log)]
        modules = "\n".join(f"{number}. {text}" for number, text in enumerate(MODULES, start=1))
        text = meta_prompt.format(
            earlier=log[-1].text if log else modules,
            questions="\n\n".join(f"Question: {question}" for question in questions),
        )
        return Write(len(log) + 1, stage, text, opening, self.stage_tokens)

    def read(self, stage: Write, jobs: Sequence[Finished], log: Sequence[Entry]) -> list[Entry]:
        (job,) = jobs
        is_plan = stage.step == len(_STAGES)
        text = (after_thinking(job.output) or stage.opening * is_plan + job.output).strip()
        faults = ["ran out of tokens"] * (job.stop_reason in ("budget", "context"))
        if is_plan and (plan := _json_object(text)):
            return [stage.entry(job, plan, None)]
        faults += ["is not a JSON object with steps"] if is_plan else ["is empty"] * (not text)
        note = f"The text {' and '.join(faults)}; it is used as it is." if faults else None
        return [stage.entry(job, text, note)]


def _json_object(text: str) -> str | None:
    """The object that the first brace opens, without any chatter around it, unless it is empty."""
    start = max(text.find("{"), 0)
    try:
        plan, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return text[start:end] if plan and isinstance(plan, dict) else None
