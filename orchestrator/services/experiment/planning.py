"""From a config to the plans of its runs. Nothing is stored here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.measures import FLOWS, MEASURES, choose_measures
from orchestrator.selection.registry import MIN_QUESTIONS
from orchestrator.selection.scoring import OF_FLOWS
from orchestrator.services import listing, submitting
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.planning import BaselinePlan, plan_baseline, training_pool
from orchestrator.services.experiment.config import Cell, Config
from orchestrator.services.planning import Plan, plan_run
from orchestrator.spec import distinct_ids
from orchestrator.store import calibrations, found_prompts, runs
from orchestrator.store.listed import fitted_within
from orchestrator.tasks import Instance, Split, sample
from orchestrator.tasks.instances import question_code
from orchestrator.wording import counted


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    runs: list[Plan]  # any run to calibrate on, and then the one that is reported
    baselines: list[BaselinePlan]


def plan_experiment(
    lab: Lab, config: Config, priority: int | None = None, skip_failed: bool = False
) -> list[CellPlan]:
    """Every run is checked before any is stored."""
    measures = choose_measures(str(config.measures))
    scores = [*OF_FLOWS] * (FLOWS in measures) + [m for m in measures if not MEASURES[m].shape]
    if unknown := [name for name in config.scores if name not in scores]:
        raise IapError(
            f"The config has the score {unknown[0]!r}, and its measures give only these: "
            f"{', '.join(scores) or 'none'}. Correct `scores`, or add to `measures`."
        )
    return [_plan_cell(lab, config, cell, priority, skip_failed) for cell in config.cells()]


def _plan_cell(
    lab: Lab, config: Config, cell: Cell, priority: int | None, skip_failed: bool
) -> CellPlan:
    spec = config.spec(cell, priority)
    plans = [plan_run(lab, spec)]
    if cell.config.instances:
        _check_spelling(cell, cell.config.instances, plans[0].instances)
    if cell.fit:
        plans.insert(0, _plan_fit(lab, cell, plans[0]))
    for plan in plans:
        submitting.check_name_is_free(lab.database, plan)
    spec = config.for_baselines().spec(cell, priority)
    baselines = [
        plan_baseline(lab, searcher, replace(spec, name=name), config.proposer, None, skip_failed)
        for searcher, name in zip(cell.searchers, cell.baselines, strict=True)
    ]
    for baseline in baselines:
        searching.check_name_is_free(lab.database, baseline)
    return CellPlan(cell, plans, baselines)


def _check_spelling(cell: Cell, ids: Sequence[str | int], found: Sequence[Instance]) -> None:
    """`--from` compares a config's ids with an export's, and has no task to look them up in."""
    if other := set(distinct_ids("instances", ids)) - {one.id for one in found}:
        raise IapError(
            f"Task {cell.task} spells the id {min(other)!r} differently. Give it in quotes, as "
            f"`iapctl task show {cell.task}` prints it."
        )


def _to_calibrate_on(lab: Lab, cell: Cell, reported: Plan) -> tuple[Split, Sequence[Instance]]:
    assert reported.split, "a cell names a task"
    if isinstance(wanted := cell.config.calibrate, tuple):
        instances = listing.pick(reported.split, wanted)
        _check_spelling(cell, wanted, instances)
        codes = set(map(question_code, reported.instances))
        if shared := [one.id for one in instances if question_code(one) in codes]:
            raise IapError(
                f"Task {cell.task} would be calibrated on {counted(len(shared), 'question')} that "
                f"it also reports, such as {shared[0]!r}. Give `calibrate` and `instances` lists "
                "that have no question in common."
            )
        return reported.split, instances
    pool = training_pool(lab, cell.task, reported.split)
    if pool.name == reported.split.name:
        raise IapError(
            f"Task {cell.task} has no training split to calibrate on. Leave `calibrate` out for "
            "it, and its strategies are cross-fitted. Or give `calibrate` a list of ids."
        )
    return pool, sample(pool.instances, wanted, reported.seed)


def _plan_fit(lab: Lab, cell: Cell, reported: Plan) -> Plan:
    pool, instances = _to_calibrate_on(lab, cell, reported)
    is_listed = isinstance(cell.config.calibrate, tuple)
    settings = calibrations.with_samples(reported.settings, reported.samples)
    wanted = (pool.version, reported.model, settings, reported.seed)
    prompt_ids = list(reported.prompt_ids)
    with lab.database.snapshot() as connection:
        seen = found_prompts.training_of(connection, [prompt.text for prompt in reported.prompts])
        codes = (question_code(one) for one in instances if one.gold is not None)
        usable = [code for code in codes if code not in seen]
        if len(set(usable)) < MIN_QUESTIONS:
            raise IapError(
                f"Task {cell.task} would be calibrated on {len(set(usable))} distinct labelled "
                f"questions, and needs {MIN_QUESTIONS}. Raise its `calibrate`, or leave that out."
            )
        for old in calibrations.list_calibrations(connection, cell.fit):
            same = (old.task_version, old.model, old.settings, old.seed) == wanted
            # A run of that name is checked as any other, and failed jobs may have made it smaller.
            same_size = old.questions == len(usable) or runs.list_runs(connection, old.run)
            if is_listed:
                same &= fitted_within(connection, old.name, [one.id for one in instances])
            if not (same and same_size and (old.run, old.prompt_ids) == (cell.fit, prompt_ids)):
                raise IapError(
                    f"There is already a calibration named {cell.fit!r}, of another experiment. "
                    "Choose another --name; stored jobs are reused anyway."
                )
    listed = listing.digest(one.id for one in instances) if is_listed else None
    return replace(reported, name=cell.fit, split=pool, instances=instances, listed=listed)
