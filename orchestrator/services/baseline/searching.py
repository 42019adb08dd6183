"""Taking a baseline from its first stage to its run, through the lab's queue.

A stage travels as a run, its carrier. One transaction logs a finished stage and queues the next,
so any number of commands may drive a search, and any of them may die at any time.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.baselines.stages import Entry, Found, Score, Write
from orchestrator.errors import IapError
from orchestrator.identity import job_keys
from orchestrator.services import submitting
from orchestrator.services.baseline.planning import BaselinePlan
from orchestrator.store import baselines, catalogue, found_prompts, grades, jobs, progress, runs
from orchestrator.store.baselines import Baseline
from orchestrator.store.database import Database
from orchestrator.store.jobs import NewItem
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import NewRun, Run, carrier_name
from orchestrator.tasks import Instance


@dataclass(frozen=True)
class Position:
    """Where a baseline stands."""

    run: str  # the one to wait for
    stage: Write | Score | None  # None once the search is over, and the run is the baseline's own
    logged: list[Entry]  # by the call that returned this


def find_earlier(connection: Connection, plan: BaselinePlan) -> Baseline | None:
    """The baseline that the plan resumes: the one of its name, or else its owner's same one."""
    name, split = plan.evaluation.name, plan.split
    ours = plan.settings | {"method": plan.searcher.name, "task": split.task, "split": split.name}

    def differences(one: Baseline) -> list[str]:
        theirs = one.settings | {"method": one.method, "task": one.task, "split": one.split}
        return [key for key in ours if theirs.get(key) != ours[key]]

    found = baselines.list_baselines(connection, name)
    if name is None:
        own = (one for one in found if one.owner == plan.evaluation.owner)
        return next((one for one in own if not differences(one)), None)
    if found and (differing := differences(found[0])):
        raise IapError(
            f"There is already a baseline named {name!r}, which differs in its "
            f"{', '.join(differing).replace('_', ' ')}. Choose another --name; stored jobs are "
            "reused anyway."
        )
    if not found and runs.list_runs(connection, name):
        raise IapError(f"There is already a run named {name!r}. Choose another --name.")
    return found[0] if found else None


def check_name_is_free(database: Database, plan: BaselinePlan) -> None:
    with database.snapshot() as connection:
        find_earlier(connection, plan)


def start(database: Database, plan: BaselinePlan) -> tuple[Baseline, bool]:
    """Store the baseline, or else resume it and try its failed jobs again. True if resumed."""
    evaluation, split = plan.evaluation, plan.split
    with database.transaction() as connection:
        lock_catalogue(connection)
        if earlier := find_earlier(connection, plan):
            carrier = runs.find_carrier(connection, "search", earlier.name)
            for run in [carrier] if carrier else runs.list_runs(connection, earlier.name):
                submitting.activate(connection, run, evaluation.priority)
            return earlier, True
        added = baselines.add_baseline(
            connection,
            name=evaluation.name
            or runs.unused_name(connection, f"{split.task}-{plan.searcher.name}"),
            owner=evaluation.owner,
            method=plan.searcher.name,
            task=split.task,
            split=split.name,
            model=evaluation.model.name,
            settings=plan.settings,
            training_ids=[one.id for one in plan.training.instances],
        )
        return added, False


def advance(database: Database, plan: BaselinePlan, name: str) -> Position:
    """If the present stage's jobs are all done, log them and queue the next. This never waits."""
    questions = [one.question for one in plan.training.instances]
    grades.grade_due(database, carrier_name("search", name))
    with database.transaction() as connection:
        lock_catalogue(connection)
        baseline = baselines.get_baseline(connection, name)
        # The name may since have gone to another search.
        find_earlier(connection, replace(plan, evaluation=replace(plan.evaluation, name=name)))
        if not baseline.searching:
            return Position(name, None, [])
        log = baselines.read_log(connection, baseline)
        stage = plan.searcher.next_stage(log, questions, plan.evaluation.seed)
        logged: list[Entry] = []
        if carrier := runs.find_carrier(connection, "search", name):
            assert not isinstance(stage, Found), "a carrier goes as its stage is logged"
            left = progress.unfinished(connection, [carrier.id])[carrier.id]
            waiting = left.queued or left.running or grades.is_pending(connection, carrier.id)
            if waiting or (left.failed and not plan.skip_failed):
                return Position(carrier.name, stage, logged)
            finished = baselines.take_results(connection, baseline, carrier)
            if isinstance(stage, Write):
                logged = plan.searcher.read(stage, finished, log)
            else:
                logged = stage.entries(finished)
            baselines.append_log(connection, baseline, len(log), logged)
            stage = plan.searcher.next_stage(log + logged, questions, plan.evaluation.seed)
        if isinstance(stage, Found):
            baselines.end_search(connection, baseline, _evaluate(connection, plan, name, stage))
        # This takes the ledger's lock, so the baseline's own run, which may be large, comes first.
        if carrier:
            runs.delete_run(connection, carrier)
        if isinstance(stage, Found):
            return Position(name, None, logged)
        if isinstance(stage, Write):
            _queue_writing(connection, plan, name, stage)
        else:
            _queue_scoring(connection, plan, name, stage)
        return Position(carrier_name("search", name), stage, logged)


def _evaluate(connection: Connection, plan: BaselinePlan, name: str, found: Found) -> Run:
    if runs.list_runs(connection, name):
        raise IapError(
            f"A run has taken the name {name!r} while this baseline was searching. Give the "
            "command another --name; the search's stored jobs are reused."
        )
    prompt = found_prompts.add_unlisted(connection, found.prompt)
    return submitting.create(connection, replace(plan.evaluation, name=name, prompts=[prompt]))


def _queue_scoring(connection: Connection, plan: BaselinePlan, name: str, stage: Score) -> None:
    prompts = [found_prompts.add_unlisted(connection, text) for text in stage.prompts]
    instances = plan.training.instances
    if stage.step:
        for prompt in prompts:
            found_prompts.note_training(connection, prompt.id, plan.seen)
    carrier = replace(
        plan.evaluation, name=carrier_name("search", name), kind="search", parent=name
    )
    scoring = replace(carrier, split=plan.training, instances=instances, prompts=prompts)
    submitting.create(connection, scoring)


def _queue_writing(connection: Connection, plan: BaselinePlan, name: str, stage: Write) -> None:
    opening = found_prompts.add_unlisted(connection, stage.opening)
    asked = [Instance(f"{stage.stage}-{i}", stage.input, "text") for i in range(len(stage.seeds))]
    model_id, evaluation = catalogue.add_model(connection, plan.proposer), plan.evaluation

    def settings(seed: int | None = None) -> dict[str, object]:
        """The last three are the engine's `Free`."""
        every = plan.proposer_settings | {"max_new_tokens": stage.tokens}
        free = {"temperature": stage.temperature, "seed": seed, "stop": stage.stop}
        return every | {key: value for key, value in free.items() if value is not None}

    new = NewRun(
        *(carrier_name("search", name), evaluation.owner, "search", model_id, [opening.id]),
        instances=len(asked),
        parent=name,
        priority=evaluation.priority,
        settings=settings(),
        seed=evaluation.seed,
    )
    carrier = runs.create_run(connection, new)
    stored = catalogue.add_instances(connection, None, asked)
    for position, (instance, seed) in enumerate(zip(stored, stage.seeds, strict=True)):
        (key,) = job_keys(
            "generation", plan.proposer, settings(seed), asked[:1], [(opening.text, 0)]
        )
        item = NewItem(position, instance.id, instance.question_id, opening.id, key)
        jobs.add_items(connection, carrier.id, "generation", settings(seed), [item])


def list_baselines(database: Database) -> list[Baseline]:
    """Newest first."""
    with database.snapshot() as connection:
        return baselines.list_baselines(connection)


def read_search(database: Database, name: str, inputs: bool) -> tuple[Baseline, list[Entry]]:
    with database.snapshot() as connection:
        baseline = baselines.get_baseline(connection, name)
        return baseline, baselines.read_log(connection, baseline, inputs)
