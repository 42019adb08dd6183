"""Adding a file or rows as a task, and finding any task by its name."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from orchestrator.errors import IapError, NotFound
from orchestrator.lab import Lab
from orchestrator.services.task_rows import read_rows
from orchestrator.store import own_tasks as store
from orchestrator.store.database import Database
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.own_tasks import OwnSplit
from orchestrator.tasks import TASK_NAMES, Instance, Split, describe_tasks, load_split
from orchestrator.tasks.builtin import no_such_split
from orchestrator.tasks.files import FileOptions, TaskFile, Understood, layouts, read_task_file
from orchestrator.tasks.hub import is_hub_name, read_hub_task
from orchestrator.wording import near_match

# Short enough to leave room for the rest of a run's name. The @ belongs to versions.
_NAME = re.compile(r"\w[\w.+-]{0,59}")
MARKS_KEPT_SINCE = 3  # the version of the recogniser


@dataclass(frozen=True)
class Added:
    version: int
    outcome: Literal["added", "unchanged", "restored"]


@dataclass(frozen=True)
class TaskReading:
    """How a source of questions was read. A dry run has no version and no outcome."""

    task: str
    version: int | None
    outcome: Literal["added", "unchanged", "restored"] | None
    understood: Understood
    default_split: str
    sample: list[Instance]
    source: str


@dataclass(frozen=True)
class Listed:
    """One split. A built-in task has no numbered versions."""

    task: str
    version: int | None
    current: bool
    split: str
    default: bool
    kind: str
    questions: int
    hash: str | None
    source: str


def check_task_name(name: str) -> None:
    if name.lower() in TASK_NAMES:
        raise IapError(
            f"{name!r} is the name of a built-in task. Choose another, such as my-{name}."
        )
    if not _NAME.fullmatch(name):
        raise IapError(
            f"{name[:100]!r} cannot name a task. Use up to 60 letters, digits and _ . + - and "
            "start with a letter or digit."
        )


def read_source(
    task: str, source: str, config: str | None, options: FileOptions, notify: Callable[[str], None]
) -> tuple[TaskFile, str]:
    """The questions of a file or a Hugging Face data set, and what to record as their origin."""
    check_task_name(task)
    if is_hub_name(source):
        return read_hub_task(source, config, options, task, notify)
    if config is not None:
        raise IapError(
            f"--config is for a Hugging Face data set. Write hf:{source} if you mean one, or give "
            "--layout for a file of saved flags."
        )
    return read_task_file(source, options, task), Path(source).name


def add_source(
    lab: Lab,
    task: str,
    source: str | PathLike[str] | Iterable[Any],
    options: FileOptions,
    *,
    config: str | None = None,
    save_layout: Path | None = None,
    dry_run: bool = False,
    sample: int = 3,
) -> TaskReading:
    """Add a file, a Hugging Face data set, a data frame or rows. A dry run needs no server."""
    if isinstance(source, str | PathLike):
        content, origin = read_source(task, fspath(source), config, options, lab.notify)
    elif config is not None:
        raise IapError("A config is for a Hugging Face data set, and these are rows. Leave it out.")
    else:
        check_task_name(task)
        content, origin = read_rows(source, options, task), "rows"
    if save_layout:
        layouts.save_layout(options, save_layout)
        lab.notify(f"Saved the layout. Give --layout {save_layout} to use it again.")
    added = None if dry_run else add_task(lab.database, content, origin, lab.settings.user)
    default = next(one for one in content.splits if one.name == content.default_split)
    return TaskReading(
        task=task,
        version=added.version if added else None,
        outcome=added.outcome if added else None,
        understood=content.understood,
        default_split=default.name,
        sample=_spread(default.instances, sample),
        source=origin,
    )


def cautions(read: Understood) -> list[str]:
    """What a user must be told even if they do not look at how the source was read."""
    left_out = (f"Left out {row.place}: {row.reason}" for row in read.skipped)
    return [*left_out, *(f"Warning: {warning}" for warning in read.warnings)]


def _spread(instances: tuple[Instance, ...], count: int) -> list[Instance]:
    """The first, the last, and others evenly between: a file's faults are often at its ends."""
    count = min(count, len(instances))
    return [instances[at * (len(instances) - 1) // max(count - 1, 1)] for at in range(count)]


def add_task(database: Database, content: TaskFile, file: str, owner: str) -> Added:
    """Store all of a file or none of it, and make it the task's current version."""
    task = content.splits[0].task
    check_task_name(task)
    wanted = {(one.name, one.version, one.name == content.default_split) for one in content.splits}
    with database.transaction() as connection:
        lock_catalogue(connection, "adding a task")
        versions: dict[int, list[OwnSplit]] = {}
        for split in store.list_splits(connection, task):
            versions.setdefault(split.number, []).append(split)
        for number, splits in versions.items():
            if {(one.name, one.digest, one.is_default) for one in splits} == wanted:
                store.make_current(connection, task, number)
                return Added(number, "unchanged" if splits[0].is_current else "restored")
        number = max(versions, default=0) + 1
        store.add_version(connection, number, content.splits, content.default_split, file, owner)
        store.make_current(connection, task, number)
        return Added(number, "added")


def list_tasks(database: Database, old_versions: bool = False) -> list[Listed]:
    """The built-in tasks, and then the lab's own."""
    with database.snapshot() as connection:
        own = store.list_splits(connection)
    return [
        Listed(t.name, None, True, split, split == t.default_split, t.kind, count, None, t.source)
        for t in describe_tasks()
        for split, count in t.splits.items()
    ] + [
        Listed(
            *(s.task, s.number, s.is_current, s.name, s.is_default, s.kind, s.questions, s.digest),
            source=f"{s.file}, added by {s.owner}",
        )
        for s in own
        if s.is_current or old_versions
    ]


def list_splits(database: Database, task: str) -> list[Listed]:
    """The splits of `NAME`, or of an own task's `NAME@VERSION`. Nothing is downloaded."""
    name, pinned, version = task.partition("@")
    listed = [one for one in list_tasks(database, old_versions=True) if one.task == name]
    if name in TASK_NAMES:
        if pinned:
            raise NotFound(f"The built-in task {name} has no numbered versions. Leave out the @.")
        return listed
    with database.snapshot() as connection:
        found = _of_version(store.list_splits(connection), name, version if pinned else None)
    return [one for one in listed if one.version == found[0].number]


def find_split(lab: Lab, task: str, split: str | None) -> Split:
    """`task` is `NAME` or `NAME@VERSION`: a version's number, or the hash that a run records."""
    name, pinned, version = task.partition("@")
    if name in TASK_NAMES:
        found = load_split(name, split, lab.settings, lab.notify)
        if pinned and version != found.version:
            raise NotFound(
                f"The built-in task {name} is at version {found.version} here, not {version!r}. "
                "Leave out the @ and what follows it."
            )
        return found
    with lab.database.snapshot() as connection:
        known = store.list_splits(connection)
        splits = _of_version(known, name, version if pinned else None)
        for one in splits:
            if split is None or one.name == split.lower():
                if one.recogniser < MARKS_KEPT_SINCE and one.kind in ("text", "mixed"):
                    lab.notify(reduced_labels(name))
                return store.load_split(connection, one)
    raise NotFound(no_such_split(task, str(split), [one.name for one in splits]))


def reduced_labels(task: str) -> str:
    return (
        f"The labels of task {task} were read by an earlier release, which dropped the braces and "
        "marks of a text answer. If some are formulas, add the task's file again."
    )


def _of_version(known: list[OwnSplit], name: str, version: str | None) -> list[OwnSplit]:
    splits = [one for one in known if one.task == name]
    if not splits:
        guess = near_match(name, [*TASK_NAMES, *(one.task for one in known)])
        raise NotFound(
            f"There is no task {name!r}.{guess} `iapctl task list` shows the tasks, and "
            "`iapctl task add NAME FILE` adds one."
        )
    if version is None:
        return [one for one in splits if one.is_current]
    if chosen := [one for one in splits if version in (str(one.number), one.digest)]:
        return chosen
    raise NotFound(
        f"Task {name} has no version {version!r}; its newest is {splits[0].number}. "
        "`iapctl task list --all` shows them."
    )
