"""An experiment from its config to its folder of results."""

import time
from collections.abc import Sequence
from pathlib import Path

from orchestrator.lab import Lab
from orchestrator.services.experiment import running, writing
from orchestrator.services.experiment.config import Cell, Config
from orchestrator.services.experiment.planning import CellPlan, plan_experiment
from orchestrator.services.plotting import save
from orchestrator.wording import counted, duration

_LINE_SECONDS = 30


def conduct(
    lab: Lab,
    config: Config,
    folder: Path,
    *,
    exports: Path | None,
    export: bool,
    pool_heads: bool,
    skip_failed: bool,
    priority: int | None,
    patience: float,
) -> tuple[writing.Written, bool]:
    """Run it, or import its `exports`. Returns what was written, and whether every run ended."""
    cells = config.cells()
    plans = [] if exports else plan_experiment(lab, config, priority, skip_failed)
    save(folder, {})  # Now, and not after hours of work, if it cannot be written.
    if exports:
        writing.import_runs(lab, config, exports)
    else:
        _follow(lab, cells, queue(lab, plans), patience)
    over = running.ended(lab, cells, skip_failed)
    if lacking := [run for cell in cells for run in cell.runs if run not in over]:
        lab.notify(
            f"Not finished: {', '.join(lacking)}. `iapctl status` shows why. The same command "
            "tries failed jobs again, and with --skip-failed it goes on without them. The files "
            f"hold the results so far{', and nothing is exported' * export}."
        )
    written = writing.write_results(
        lab, cells, over, folder, None if exports else patience, config.scores
    )
    if export and not lacking:
        writing.export_runs(lab, cells, folder / "exports", pool_heads)
    return written, not lacking


def queue(lab: Lab, plans: Sequence[CellPlan]) -> running.Queued:
    """Hand the whole experiment to the workers, and say so."""
    try:
        queued = running.queue(lab, plans)
    except KeyboardInterrupt:
        lab.notify("\nThe experiment is only partly queued.")
        raise
    lab.notify(f"The experiment has {counted(sum(len(plan.cell.runs) for plan in plans), 'run')}.")
    if queued.waiting:
        lab.notify(
            "This machine runs one model at a time. The runs of later models are listed as paused, "
            "and start by themselves when their turn comes."
        )
    return queued


def _follow(lab: Lab, cells: Sequence[Cell], queued: running.Queued, patience: float) -> None:
    told = time.monotonic()
    try:
        for _ in running.follow_all(lab, cells, queued.logged, patience):
            if time.monotonic() - told >= _LINE_SECONDS:
                lab.notify(_describe(running.progress(lab, cells)))
                told = time.monotonic()
    except KeyboardInterrupt:
        lab.notify("\nThe experiment goes on without this command. `iapctl status` lists its runs.")
        raise


def _describe(now: running.Progress) -> str:
    left = f" Those need about {duration(now.seconds_left)} more." if now.seconds_left else ""
    return (
        f"{now.runs_done} of {now.runs} runs are done, and {now.jobs_done:,} of the {now.jobs:,} "
        f"jobs that are known so far.{left}"
    )
