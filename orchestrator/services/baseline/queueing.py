"""Queueing the jobs of a search, from what the database holds and nothing else.

A stage's jobs are a run, called its carrier. Hold the catalogue's lock for everything here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from sqlalchemy import Connection

from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.baselines.stages import Entry, Found, Score, Write
from orchestrator.errors import IapError
from orchestrator.identity import job_keys
from orchestrator.models import Model
from orchestrator.services import submitting
from orchestrator.services.planning import Plan
from orchestrator.store import baselines, catalogue, found_prompts, jobs, runs, searches
from orchestrator.store.baselines import Baseline
from orchestrator.store.jobs import NewItem
from orchestrator.store.runs import NewRun, Run, carrier_name
from orchestrator.store.searches import StoredPlan
from orchestrator.tasks import Instance, Split


@dataclass(frozen=True)
class Search:
    """A search as it is stored. `BaselinePlan.settings` lists the keys of its settings."""

    baseline: Baseline
    plan: StoredPlan

    @property
    def searcher(self) -> Opro | SelfDiscover:
        method = Opro if self.baseline.method == Opro.name else SelfDiscover
        return method(**{one.name: self.baseline.settings[one.name] for one in fields(method)})

    def next_stage(self, log: Sequence[Entry]) -> Write | Score | Found:
        questions = [one.question for one in self.plan.training]
        return self.searcher.next_stage(log, questions, self.baseline.settings["seed"])


def queue_next(connection: Connection, search: Search, log: Sequence[Entry], priority: int) -> Run:
    """Queue the stage that follows the log, or else the baseline's own run."""
    stage = search.next_stage(log)
    if isinstance(stage, Found):
        return _queue_evaluation(connection, search, stage, priority)
    if isinstance(stage, Write):
        carrier = _queue_writing(connection, search, stage, priority)
    else:
        carrier = _queue_scoring(connection, search, stage, priority)
    searches.mark_growing(connection, carrier)
    return carrier


def _answering(
    connection: Connection, baseline: Baseline, split: Split, texts: Sequence[str], priority: int
) -> Plan:
    """A run in which the baseline's model answers all of a split with each of these prompts."""
    return Plan(
        name=baseline.name,
        owner=baseline.owner,
        priority=priority,
        seed=baseline.settings["seed"],
        split=split,
        instances=split.instances,
        prompts=[found_prompts.add_unlisted(connection, text) for text in texts],
        model=Model(**baseline.settings["model"]),
        settings=baseline.settings["generation"],
        measures={},
        job_kind="reasoning",
    )


def _queue_evaluation(connection: Connection, search: Search, found: Found, priority: int) -> Run:
    baseline = search.baseline
    if runs.list_runs(connection, baseline.name):
        raise IapError(
            f"Another run has taken the name {baseline.name!r} during the search. Delete that run, "
            "or give the baseline's command another --name, which reuses the search's jobs."
        )
    instances = searches.load_evaluation(connection, baseline)
    split = Split(baseline.task, baseline.split, baseline.settings["task_version"], instances)
    plan = _answering(connection, baseline, split, [found.prompt], priority)
    run = submitting.create(connection, replace(plan, listed=baseline.settings.get("listed")))
    baselines.end_search(connection, baseline, run)
    searches.delete_plan(connection, baseline)
    return run


def _queue_scoring(connection: Connection, search: Search, stage: Score, priority: int) -> Run:
    baseline, settings = search.baseline, search.baseline.settings
    training = settings["train_split"], settings["train_version"], search.plan.training
    split = Split(baseline.task, *training)
    plan = _answering(connection, baseline, split, stage.prompts, priority)
    if stage.step:
        for prompt in plan.prompts:
            found_prompts.note_training(connection, prompt.id, search.plan.seen)
    name = carrier_name("search", baseline.name)
    carrier = replace(plan, name=name, kind="search", parent=baseline.name)
    return submitting.create(connection, carrier)


def _queue_writing(connection: Connection, search: Search, stage: Write, priority: int) -> Run:
    baseline = search.baseline
    # The proposer's entry holds its model's fields, and beside them its settings.
    proposing = dict(baseline.settings["proposer"])
    model = Model(**{one.name: proposing.pop(one.name) for one in fields(Model)})
    opening = found_prompts.add_unlisted(connection, stage.opening)
    asked = [Instance(f"{stage.stage}-{i}", stage.input, "text") for i in range(len(stage.seeds))]

    def settings(seed: int | None = None) -> dict[str, object]:
        """The last three are the engine's `Free`."""
        every = proposing | {"max_new_tokens": stage.tokens}
        free = {"temperature": stage.temperature, "seed": seed, "stop": stage.stop}
        return every | {key: value for key, value in free.items() if value is not None}

    new = NewRun(
        name=carrier_name("search", baseline.name),
        owner=baseline.owner,
        kind="search",
        model_id=catalogue.add_model(connection, model),
        prompt_ids=[opening.id],
        instances=len(asked),
        parent=baseline.name,
        priority=priority,
        settings=settings(),
        seed=baseline.settings["seed"],
    )
    carrier = runs.create_run(connection, new)
    stored = catalogue.add_instances(connection, None, asked)
    for position, (instance, seed) in enumerate(zip(stored, stage.seeds, strict=True)):
        (key,) = job_keys("generation", model, settings(seed), asked[:1], [(opening.text, 0)])
        item = NewItem(position, instance.id, instance.question_id, opening.id, key)
        jobs.add_items(connection, carrier.id, "generation", settings(seed), [item])
    return carrier
