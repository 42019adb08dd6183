"""What a user asks of an experiment: to estimate it, to queue it, or to write its results."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.dispatch.status import RunStatus
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services.experiment import running
from orchestrator.services.experiment.conducting import conduct, queue
from orchestrator.services.experiment.config import Config
from orchestrator.services.experiment.estimating import Forecast, estimate
from orchestrator.services.experiment.planning import plan_experiment
from orchestrator.services.experiment.writing import Written


@dataclass(frozen=True)
class Experiment(Written):
    folder: Path
    finished: bool  # The files hold every run's final results.
    runs: list[RunStatus]  # For an unfinished search, this is its current stage.


def check_exporting(export: bool, pool_heads: bool) -> None:
    if pool_heads and not export:
        raise IapError("--pool-heads says how to export. Add --export, or leave it out.")


def forecast(lab: Lab, config: Config, priority: int | None = None) -> list[Forecast]:
    """The jobs of each run and their time. Nothing is stored."""
    return estimate(lab, plan_experiment(lab, config, priority))


def carry_out(
    lab: Lab,
    config: Config,
    folder: Path | None,
    *,
    exports: Path | None,
    export: bool,
    pool_heads: bool,
    skip_failed: bool,
    priority: int | None,
    patience: float,
    detach: bool = False,
) -> Experiment:
    """Run it, or import its `exports`. By default the folder has the experiment's name.

    With `detach` it is only queued, and no file is written.
    """
    check_exporting(export, pool_heads)
    folder = folder or Path(config.name)
    if detach:
        if exports:
            raise IapError("--from runs no job, so there is nothing to queue. Leave out --detach.")
        queue(lab, plan_experiment(lab, config, priority, skip_failed))
        return Experiment([], [], "", folder, finished=False, runs=_runs(lab, config))
    written, finished = conduct(
        lab,
        config,
        folder,
        exports=exports,
        export=export,
        pool_heads=pool_heads,
        skip_failed=skip_failed,
        priority=priority,
        patience=patience,
    )
    return Experiment(**vars(written), folder=folder, finished=finished, runs=_runs(lab, config))


def _runs(lab: Lab, config: Config) -> list[RunStatus]:
    return [run for run in running.statuses(lab, config.cells()).values() if run]
