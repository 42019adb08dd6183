"""Finding, among several reports, those whose runs differ only in a seed."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from orchestrator.reporting.reports import Report
from orchestrator.selection.seeds import OverSeeds, over_seeds
from orchestrator.store import baselines, runs, selections
from orchestrator.store.runs import Run


def with_seeds(connection: Connection, reports: Sequence[Report]) -> list[Report]:
    """The same reports, each with the summary of its group, if it has one."""
    groups: dict[str, dict[tuple[int, int], Report]] = {}
    for one in reports:
        run = runs.get_run(connection, one.run)
        if run.task and one.finished:
            alike = groups.setdefault(repr([one.calibration, *_design(connection, run)]), {})
            # A second run with the same seeds is the same results again.
            alike.setdefault((run.seed, run.settings.get("sample_seed", 0)), one)
    by_run: dict[str, OverSeeds] = {}
    for group in groups.values():
        if len(group) > 1:
            results = {one.run: one.strategies for one in group.values()}
            listed = runs.get_run(connection, next(iter(results))).listed is not None
            by_run |= dict.fromkeys(results, over_seeds(results, _varied(list(group), listed)))
    return [replace(one, seeds=by_run.get(one.run)) for one in reports]


def _design(connection: Connection, run: Run) -> list[object]:
    """All that decides a run's results, but for its seeds."""
    live = selections.live_selection(connection, run.id)
    search = baselines.baseline_of(connection, run)
    settings = run.settings | {"sample_seed": 0}
    # A search's seed also decides which questions it holds out, and so how many are left.
    alike = {"seed": 0, "questions": 0, "listed": run.listed}
    searched = search and (search.method, sorted((search.settings | alike).items()))
    return [
        *(run.task, run.split, run.task_version, searched or run.instances, run.listed),
        *(run.model, run.prompt_ids, run.samples, sorted(settings.items()), live and live.chooser),
    ]


def _varied(seeds: Sequence[tuple[int, int]], listed: bool) -> str:
    of_run, of_samples = (len(set(column)) > 1 for column in zip(*seeds, strict=True))
    if of_run and not of_samples and listed:
        return "--seed, which chooses the folds but not the questions or the sampled tokens"
    if of_run and not of_samples:
        return "--seed, which chooses the questions and the folds but not the sampled tokens"
    return "--seed and --sample-seed" if of_run else "--sample-seed"
