"""Comparing strategies: within a run, which is its report, and between two runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.errors import IapError
from orchestrator.reporting import origins, rivals
from orchestrator.reporting.reports import (
    Report,
    check_signals,
    fields_needed,
    require_every_prompt,
    trained_on,
    unfinished,
)
from orchestrator.reporting.reports import report as report
from orchestrator.reporting.seeded import with_seeds
from orchestrator.selection import RunComparison, compare_runs
from orchestrator.selection.strategies import scores_in
from orchestrator.store import runs
from orchestrator.store.baselines import baseline_of
from orchestrator.store.database import Database
from orchestrator.store.grids import load_grid


@dataclass(frozen=True, kw_only=True)
class PairedRuns(RunComparison):
    first: str
    second: str
    notes: tuple[str, ...]


def compare(
    database: Database,
    first: str,
    second: str,
    tuned: bool = True,
    pairs: Sequence[str] = (),
    scores: Sequence[str] = (),
) -> PairedRuns:
    """Differences are the second run minus the first. A pair is written as `iap-mv,vote`."""
    wanted = [_pair(text) for text in pairs]
    with database.snapshot() as connection:
        pair = runs.get_run(connection, first), runs.get_run(connection, second)
        grids, notes = [], []
        for run in pair:
            require_every_prompt(connection, run, "compared")
            graded = load_grid(connection, run, fields_needed(run, tuned))
            search = rivals.search_of(connection, baseline_of(connection, run))
            check_signals(f"Run {run.name!r}", graded.grid, () if search else scores)
            grids.append((graded, search))
            notes += [*unfinished(run, len(graded.grid)), *trained_on(graded)]
            notes += origins.older_recogniser(connection, run)
            notes += origins.written_elsewhere(connection, run)
    scores = [*dict.fromkeys([*scores, *scores_in(name for each in wanted for name in each)])]
    sides = rivals.side_by_side(*grids)
    paired = compare_runs(*sides, pair[0].seed, tuned=tuned, pairs=wanted, scores=scores)
    notes += rivals.contrasts(*pair)
    notes += rivals.search_notes([paired.strategies[0].first, paired.strategies[0].second])
    return PairedRuns(**vars(paired), first=first, second=second, notes=tuple(notes))


def reports(
    database: Database,
    names: Sequence[str],
    calibration: str | Mapping[str, str] | None = None,
    tuned: bool = True,
    baselines: Sequence[str] | None = None,
    by: str | None = None,
    scores: Sequence[str] = (),
    learn_from: Sequence[str] | None = None,
) -> list[Report]:
    """A report for each run. Those of runs that differ only in a seed hold their summary.

    `calibration` is one for all the runs, or maps runs to their own. A run that it leaves out is
    cross-validated.
    """
    own = calibration if isinstance(calibration, Mapping) else dict.fromkeys(names, calibration)
    if strays := [run for run in own if run not in names]:
        raise IapError(f"A calibration is given for {strays[0]!r}, which is not one of the runs.")
    others = tuned, baselines, by, scores, learn_from
    made = [report(database, name, own.get(name), *others) for name in names]
    with database.snapshot() as connection:
        return with_seeds(connection, made)


def calibrations_by_run(
    names: Sequence[str], given: Sequence[str], notify: Callable[[str], None]
) -> dict[str, str]:
    """From texts that are `RUN=C`, or a calibration's name alone for all the other runs."""
    shared: dict[str, str] = {}
    own = {}
    for text in given:
        if run := max((one for one in names if text.startswith(f"{one}=")), key=len, default=None):
            own[run] = text.removeprefix(f"{run}=")
        else:
            if shared:
                notify(
                    f"Warning: of the calibrations for all runs, only the last, {text!r}, is used. "
                    "To give a run its own, write RUN=CALIBRATION."
                )
            shared = dict.fromkeys(names, text)
    return shared | own


def _pair(text: str) -> tuple[str, str]:
    one, comma, two = map(str.strip, text.partition(","))
    if not (one and comma and two):
        raise IapError(
            f"--pair {text!r} cannot be read. Give a strategy of each run, such as "
            "iap-mv,self-consistency."
        )
    return one, two
