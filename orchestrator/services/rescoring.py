"""A new run from an old one, under the current recogniser and corrected gold labels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.answers import RECOGNISER_VERSION
from orchestrator.answers.grading import PASS_MARK
from orchestrator.errors import IapError
from orchestrator.identity import JobKind, job_keys
from orchestrator.lab import Lab
from orchestrator.prompts.choosing import Prompt
from orchestrator.services.own_tasks import MARKS_KEPT_SINCE, find_split, reduced_labels
from orchestrator.services.rereading import reread
from orchestrator.spec import check_name
from orchestrator.store import catalogue, demand, exports, grades, history, jobs, own_tasks, runs
from orchestrator.store import rescoring as store
from orchestrator.store.baselines import list_baselines
from orchestrator.store.jobs import NewItem
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.rescoring import StoredItem
from orchestrator.store.runs import NewRun, Run
from orchestrator.tasks import Instance, Split
from orchestrator.tasks.corrections import corrected, counterparts
from orchestrator.tasks.instances import versioned_split

# A version `a+b` is version `a` of a task, with labels or questions of its own whose hash is `b`.
_AMENDED = "+"


@dataclass(frozen=True)
class Rescore:
    """What a rescore will do. Instances are by the id of their rows, and items by position."""

    source: Run
    version: str | None  # of the task
    old: Mapping[int, Instance]
    new: Mapping[int, Instance]
    items: Sequence[StoredItem]
    answers: Mapping[int, str | None]  # of each result that is kept
    redone: Mapping[int, StoredItem]  # with the key and the settings of its new job


@dataclass(frozen=True)
class Change:
    instance_id: str
    prompt_id: int | None  # None for a label
    change: str  # gold, reading, recomputed, or to recompute
    old: str | None
    new: str | None
    sample: int | None = None


@dataclass(frozen=True)
class Rescored:
    run: str | None  # the new one; None after a dry run
    changes: list[Change]
    kept: int  # results that need no new job
    new_jobs: int
    right_before: int
    right_now: int | None  # None until the new jobs are done


def start_rescore(lab: Lab, plan: Rescore, name: str | None) -> Run:
    """Store the new run, unless it has new jobs that could not be delivered."""
    if plan.redone:
        lab.broker.check()
    return submit_rescore(lab, plan, name)


def sum_up(lab: Lab, plan: Rescore, new: Run | None) -> Rescored:
    """What has changed so far, or with no `new` run, what would change."""
    answers = answers_of(lab, new) if new else plan.answers
    before, now = count_right(plan, answers)
    return Rescored(
        run=new.name if new else None,
        changes=list_changes(plan, answers),
        kept=len(plan.answers),
        new_jobs=len(plan.redone),
        right_before=before,
        right_now=now if plan.redone.keys() <= answers.keys() else None,
    )


def plan_rescore(
    lab: Lab, name: str, task: str | None = None, corrections: Mapping[str, str] | None = None
) -> Rescore:
    """Labels come from `task`, or else an own task's current version, and then `corrections`."""
    with lab.database.snapshot() as connection:
        source = runs.get_run(connection, name)
        items = store.load_items(connection, source.id, RECOGNISER_VERSION)
        old = store.load_instances(connection, source.id)
        prompts = catalogue.get_prompts(connection, source.prompt_ids)
        has_text = exports.has_text(connection, source)
        # Without their text, no question could be found in the task's current version.
        task = task or (_changed_task(connection, source) if has_text else None)
    _check(source, items, has_text)
    version, new = _relabel(lab, source, old, task, corrections or {})
    is_old = any((item.recogniser or MARKS_KEPT_SINCE) < MARKS_KEPT_SINCE for item in items)
    if is_old and source.task and not task and any(one.kind == "text" for one in old.values()):
        lab.notify(reduced_labels(source.task))

    answers, redone, unread = {}, {}, 0
    for item in items:
        if item.state != "done":
            continue
        if item.output is None or item.kind == "generation":
            answers[item.position] = item.reading or item.answer
            unread += item.output is None and item.recogniser != RECOGNISER_VERSION
        elif standing := reread(item, old[item.instance_id]):
            answers[item.position] = standing.answer
        else:
            prompt = prompts[item.prompt_id]
            redone[item.position] = _new_job(source, item, old[item.instance_id], prompt)
    if unread:
        lab.notify(
            f"There is no stored text for {unread:,} of the results, so their answers do not "
            "change."
        )
    return Rescore(source, version, old, new, items, answers, redone)


def submit_rescore(lab: Lab, plan: Rescore, name: str | None = None) -> Run:
    """Store the whole run or none of it. The old run is left as it is."""
    source = plan.source
    with lab.database.transaction() as connection:
        lock_catalogue(connection, "rescoring")
        if runs.get_run(connection, source.name).id != source.id:
            raise IapError(f"Run {source.name!r} was replaced meanwhile. Rescore it again.")
        name = name or runs.unused_name(connection, f"{source.name[:80]}-rescored")
        check_name(name)
        if runs.list_runs(connection, name) or list_baselines(connection, name):
            raise IapError(
                f"There is already a run or a baseline named {name!r}. Choose another --name."
            )
        task_id, row_ids = None, {row_id: row_id for row_id in plan.old}
        if source.task:
            split = Split(source.task, str(source.split), str(plan.version), ())
            task_id = catalogue.add_task(connection, split)
            row_ids = store.copy_instances(connection, task_id, plan.new)
        alike = (
            "model_id",
            "prompt_ids",
            "instances",
            "priority",
            "settings",
            "seed",
            "samples",
            "measures",
        )
        copied = {aspect: getattr(source, aspect) for aspect in alike}
        new = NewRun(
            name, lab.settings.user, "task" if task_id else "ask", task_id=task_id, **copied
        )
        run = runs.create_run(connection, new)
        _add_items(connection, run, plan, row_ids)
        readings = {
            item.position: answer
            for item in plan.items
            if (answer := plan.answers.get(item.position)) not in (None, item.answer)
        }
        store.record(connection, run.id, source.id, RECOGNISER_VERSION, readings)
        history.record(connection, run, "rescored", f"from {source.name}")
        run = runs.get_run(connection, name)
    demand.settle(lab.database)
    grades.grade_due(lab.database, name)
    return run


def answers_of(lab: Lab, run: Run) -> dict[int, str | None]:
    """Of a run's finished items, by position."""
    with lab.database.snapshot() as connection:
        return store.load_answers(connection, run.id)


def list_changes(plan: Rescore, answers: Mapping[int, str | None]) -> list[Change]:
    """`answers` are those of the new run's finished items."""
    changes = [
        Change(old.id, None, "gold", old.gold, plan.new[row_id].gold)
        for row_id, old in plan.old.items()
        if old.gold != plan.new[row_id].gold
    ]
    for item in plan.items:
        old, new = item.reading or item.answer, answers.get(item.position)
        if item.position in plan.redone:
            change = "recomputed" if item.position in answers else "to recompute"
        elif item.position in plan.answers and old != new:
            change = "reading"
        else:
            continue
        instance = plan.old[item.instance_id].id
        changes.append(Change(instance, item.prompt_id, change, old, new, item.sample))
    return changes


def count_right(plan: Rescore, answers: Mapping[int, str | None]) -> tuple[int, int]:
    """How many items were right, and how many are with `answers` and the new labels."""

    def is_right(instance: Instance, answer: str | None) -> bool:
        return catalogue.label_of(instance).credit(answer) >= PASS_MARK

    return (
        sum(is_right(plan.old[one.instance_id], one.reading or one.answer) for one in plan.items),
        sum(is_right(plan.new[one.instance_id], answers.get(one.position)) for one in plan.items),
    )


def _check(source: Run, items: Sequence[StoredItem], has_text: bool) -> None:
    if source.growing or any(item.state in ("queued", "assigned") for item in items):
        command = "wait" if source.state == "active" else "retry"
        raise IapError(
            f"Run {source.name!r} is not finished. Rescore it after `iapctl {command} "
            f"{source.name}` has finished it."
        )
    if len(items) < source.instances * len(source.candidates):
        if not has_text:
            raise IapError(
                f"Run {source.name!r} was imported without text, and lacks some prompts' results. "
                "Ask for an export of a finished run with every prompt."
            )
        raise IapError(
            f"Run {source.name!r} ran only the prompts that its strategy asked for, which a "
            "rescore could change. Submit it with every prompt (stored jobs are reused), and "
            "rescore that run."
        )
    if (newest := max((item.recogniser or 0 for item in items), default=0)) > RECOGNISER_VERSION:
        raise IapError(
            f"Run {source.name!r} was read by version {newest} of the recogniser, and this iapctl "
            f"has version {RECOGNISER_VERSION}. Upgrade iapctl."
        )


def _changed_task(connection: Connection, source: Run) -> str | None:
    """The run's task, if it is a user's own and another version of this split is now current."""
    version = str(source.task_version).partition(_AMENDED)[0]
    splits = own_tasks.list_splits(connection, source.task) if source.task else []
    changed = (s.is_current and s.name == source.split and s.digest != version for s in splits)
    return source.task if any(changed) else None


def _relabel(
    lab: Lab,
    source: Run,
    old: Mapping[int, Instance],
    task: str | None,
    corrections: Mapping[str, str],
) -> tuple[str | None, dict[int, Instance]]:
    """The run's instances with their new labels, and the task's version that they make."""
    if (task and task.partition("@")[0] != source.task) or (corrections and not source.task):
        of = f"is of task {source.task}" if source.task else "has no task"
        raise IapError(f"Run {source.name!r} {of}, so it cannot take those labels. Leave them out.")
    version, new, exact = source.task_version, dict(old), True
    if task:
        newer = find_split(lab, task, source.split)
        found = counterparts(list(old.values()), newer.instances)
        for (row_id, one), other in zip(old.items(), found, strict=True):
            new[row_id] = replace(other, id=one.id) if other else one
        version, exact = newer.version, list(new.values()) == found
        lab.notify(f"Taking gold labels from {newer.task} ({newer.name}) at {version}.")
        if missing := [one.id for one, other in zip(old.values(), found, strict=True) if not other]:
            lab.notify(
                f"That version has no single match for {len(missing):,} of the questions, such as "
                f"{missing[0]!r}, which it rewords, drops or labels in two ways. They keep their "
                "old text and label."
            )
    if absent := sorted(corrections.keys() - {one.id for one in old.values()}):
        if len(absent) == len(corrections):
            raise IapError(
                f"Run {source.name!r} has none of the corrected instances, such as "
                f"{absent[0][:100]!r}. `iapctl show {source.name}` lists its ids."
            )
        lab.notify(
            f"The run has no question for {len(absent):,} of the corrections, such as "
            f"{absent[0]!r}."
        )
    final = {row_id: corrected(one, corrections) for row_id, one in new.items()}
    if not exact or final != new:
        own = versioned_split("", "", final.values()).version
        version = f"{str(version).partition(_AMENDED)[0]}{_AMENDED}{own}"
    return version, final


def _new_job(source: Run, item: StoredItem, instance: Instance, prompt: Prompt) -> StoredItem:
    """It names the recogniser's version, so that it cannot reuse an older result."""
    settings = item.settings | {"recogniser": RECOGNISER_VERSION}
    (key,) = job_keys(item.kind, source.model, settings, [instance], [(prompt.text, item.sample)])
    return replace(item, key=key, settings=settings)


def _add_items(connection: Connection, run: Run, plan: Rescore, row_ids: Mapping[int, int]) -> None:
    alike: dict[tuple[JobKind, str], list[NewItem]] = {}
    for old in plan.items:
        item = plan.redone.get(old.position, old)
        job = item.question_id, item.prompt_id, item.key, item.sample
        shared = dict(item.settings)
        new = NewItem(item.position, row_ids[item.instance_id], *job, shared.pop("rationale", None))
        alike.setdefault((item.kind, json.dumps(shared)), []).append(new)
    for (kind, settings), items in alike.items():
        jobs.add_items(connection, run.id, kind, json.loads(settings), items)
