"""The JSON routes for tasks, prompts and sets of prompts."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Body, Path, Query, Response
from pydantic import StrictInt

from orchestrator.selector.conventions import Page, Paging, TheLab, exact, new_router
from orchestrator.selector.turns import HEAVY
from orchestrator.services import own_prompts, own_tasks
from orchestrator.services.own_prompts import AddedPrompt, ListedPrompt, PromptSet
from orchestrator.services.own_tasks import Listed, TaskReading
from orchestrator.tasks import Instance
from orchestrator.tasks.files import FileOptions


@exact
@dataclass(frozen=True, kw_only=True)
class NewTask(FileOptions):
    """It has the options of `iapctl task add`. Those about a file's format are refused."""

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
    """`prompts` are ids, ranges, groups or sets: in a list, or in one text such as 1,7-9."""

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
TaskName = Annotated[
    str, Path(description="NAME or NAME@VERSION.", openapi_examples={"demo": {"value": "demo"}})
]

router = new_router()


@router.get("/tasks", tags=["tasks"])
def list_tasks(lab: TheLab, window: Paging, old_versions: bool = False) -> Page[Listed]:
    """The built-in tasks and then the lab's own, with an item for each split."""
    return window.of(own_tasks.list_tasks(lab.database, old_versions))


@router.post("/tasks", tags=["tasks"], status_code=201, responses={200: {"model": TaskReading}})
def add_task(
    lab: TheLab,
    task: Annotated[NewTask, Body(openapi_examples={"sums": {"value": _TASK}})],
    response: Response,
    dry_run: Annotated[bool, Query(description="Only read the rows, and answer 200.")] = False,
) -> TaskReading:
    """Store rows as a task, or as its next version, and say how they were read."""
    if dry_run:
        response.status_code = 200
    with HEAVY:
        return own_tasks.add_source(lab, task.name, task.rows, task, dry_run=dry_run)


@router.get("/tasks/{task}", tags=["tasks"])
def list_splits(lab: TheLab, task: TaskName, window: Paging) -> Page[Listed]:
    """One task's splits."""
    return window.of(own_tasks.list_splits(lab.database, task))


@router.get("/tasks/{task}/questions", tags=["tasks"])
def list_task_questions(
    lab: TheLab,
    task: TaskName,
    window: Paging,
    split: Annotated[str | None, Query(description="Default: the task's usual one.")] = None,
) -> Page[Instance]:
    """The questions as the model sees them, with their ids and gold answers."""
    with HEAVY:
        return window.of(list(own_tasks.find_split(lab, task, split).instances))


@router.get("/prompts", tags=["prompts"])
def list_prompts(
    lab: TheLab,
    window: Paging,
    prompts: Annotated[str | None, Query(description="Only these ids, groups or sets.")] = None,
) -> Page[ListedPrompt]:
    return window.of(own_prompts.list_prompts(lab.database, prompts))


@router.post("/prompts", tags=["prompts"], status_code=201)
def add_prompts(
    lab: TheLab, new: Annotated[NewPrompts, Body(openapi_examples={"one": {"value": _PROMPTS}})]
) -> list[AddedPrompt]:
    """Store prompts. A text that is there already keeps its id."""
    return own_prompts.add_texts(lab.database, new.texts, new.group)


@router.get("/prompt-sets", tags=["prompts"])
def list_prompt_sets(lab: TheLab, window: Paging) -> Page[PromptSet]:
    return window.of(own_prompts.describe_sets(lab.database))


@router.post("/prompt-sets", tags=["prompts"], status_code=201)
def save_prompt_set(
    lab: TheLab, new: Annotated[NewSet, Body(openapi_examples={"two": {"value": _SET}})]
) -> PromptSet:
    """Name a set of prompts, or change one. Runs keep the prompts that they had."""
    return own_prompts.save_set(lab.database, new.name, own_prompts.as_wanted(new.prompts))
