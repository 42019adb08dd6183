"""The two things that a user asks of an experiment: its estimate, and its results."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services.experiment.conducting import conduct
from orchestrator.services.experiment.config import Config
from orchestrator.services.experiment.estimating import Forecast, estimate
from orchestrator.services.experiment.planning import plan_experiment
from orchestrator.services.experiment.writing import Written


@dataclass(frozen=True)
class Experiment(Written):
    folder: Path
    finished: bool  # Every run ended. Otherwise the files hold what there is.


def check_exporting(export: bool, pool_heads: bool) -> None:
    if pool_heads and not export:
        raise IapError("--pool-heads says how to export. Add --export, or leave it out.")


def forecast(lab: Lab, config: Config, priority: int = 0) -> list[Forecast]:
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
    priority: int,
    patience: float,
) -> Experiment:
    """Run it, or import its `exports`. By default the folder has the experiment's name."""
    check_exporting(export, pool_heads)
    folder = folder or Path(config.name)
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
    return Experiment(**vars(written), folder=folder, finished=finished)
