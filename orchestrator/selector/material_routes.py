"""The JSON routes for tasks, prompts and sets of prompts."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import StrictInt

from orchestrator.selector.conventions import Page, Paging, TheLab, body, exact, in_path, new_router
from orchestrator.selector.turns import HEAVY
from orchestrator.services import own_prompts, own_tasks
from orchestrator.services.own_prompts import AddedPrompt, ListedPrompt, PromptSet
from orchestrator.services.own_tasks import Listed, TaskReading
from orchestrator.tasks import Instance
from orchestrator.tasks.files import FileOptions


@exact
@dataclass(frozen=True, kw_only=True)
class NewTask(FileOptions):
    """A task's name and rows, with any option of `iapctl task add` but those for file formats."""

    name: str
    # Rows and not a path or a URL, so that no request can make the service read anything.
    rows: list[dict[str, Any]]


@exact
@dataclass(frozen=True)
class NewPrompts:
    texts: list[str]
    group: str | None = None


@exact
@dataclass(frozen=True)
class NewSet:
    """`prompts` names ids, ranges, groups or sets, as a list or as a string such as 1,7-9."""

    name: str
    prompts: str | list[StrictInt | str]


_TASK = {
    "name": "sums",
    "rows": [
        {"question": "What is 2 plus 3?", "answer": 5},
        {"question": "What is 12 times 3?", "answer": 36},
    ],
}
_PROMPTS = {"texts": ["Let's check each step."], "group": "careful"}
_SET = {"name": "short-list", "prompts": [1, 8]}
TaskName = Annotated[str, in_path("The task's name, or NAME@VERSION for an older version.", "demo")]

router = new_router()


@router.get("/tasks", tags=["tasks"])
def list_tasks(lab: TheLab, window: Paging, old_versions: bool = False) -> Page[Listed]:
    """List the built-in tasks and then the lab's own, with an item for each split."""
    return window.of(own_tasks.list_tasks(lab.database, old_versions))


@router.post("/tasks", tags=["tasks"], status_code=201, responses={200: {"model": TaskReading}})
def add_task(
    lab: TheLab,
    task: Annotated[NewTask, body(_TASK)],
    response: Response,
    dry_run: Annotated[bool, Query(description="Read the rows, but store nothing.")] = False,
) -> TaskReading:
    """Store rows as a task, or as its next version, and say how they were read."""
    if dry_run:
        response.status_code = 200
    with HEAVY:
        return own_tasks.add_source(lab, task.name, task.rows, task, dry_run=dry_run)


@router.get("/tasks/{task}", tags=["tasks"])
def list_splits(lab: TheLab, task: TaskName, window: Paging) -> Page[Listed]:
    """List one task's splits."""
    return window.of(own_tasks.list_splits(lab.database, task))


@router.get("/tasks/{task}/questions", tags=["tasks"])
def list_task_questions(
    lab: TheLab,
    task: TaskName,
    window: Paging,
    split: Annotated[str | None, Query(description="Default: the task's usual split.")] = None,
) -> Page[Instance]:
    """List the questions as the model sees them, with their ids and gold answers."""
    with HEAVY:
        return window.of(list(own_tasks.find_split(lab, task, split).instances))


@router.get("/prompts", tags=["prompts"])
def list_prompts(
    lab: TheLab,
    window: Paging,
    prompts: Annotated[str | None, Query(description="Only these ids, groups or sets.")] = None,
) -> Page[ListedPrompt]:
    """List the prompts, with their ids, texts and groups."""
    return window.of(own_prompts.list_prompts(lab.database, prompts))


@router.post("/prompts", tags=["prompts"], status_code=201)
def add_prompts(lab: TheLab, new: Annotated[NewPrompts, body(_PROMPTS)]) -> list[AddedPrompt]:
    """Store prompts. A prompt that is already stored keeps its id."""
    return own_prompts.add_texts(lab.database, new.texts, new.group)


@router.get("/prompt-sets", tags=["prompts"])
def list_prompt_sets(lab: TheLab, window: Paging) -> Page[PromptSet]:
    """List the named sets of prompts."""
    return window.of(own_prompts.describe_sets(lab.database))


@router.post("/prompt-sets", tags=["prompts"], status_code=201)
def save_prompt_set(lab: TheLab, new: Annotated[NewSet, body(_SET)]) -> PromptSet:
    """Name a set of prompts, or change one. Existing runs keep their prompts."""
    return own_prompts.save_set(lab.database, new.name, own_prompts.as_wanted(new.prompts))
