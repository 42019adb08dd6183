"""A run's report, and the comparison of two runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.errors import IapError, NotFound
from orchestrator.measures import MEASURES
from orchestrator.prompts.choosing import Prompt
from orchestrator.reporting import rivals
from orchestrator.reporting.origins import older_recogniser, written_elsewhere
from orchestrator.selection import (
    Calibration,
    Evaluation,
    Grid,
    evaluate,
    evaluate_baseline,
    evaluate_live,
    fields_read,
    strategies,
)
from orchestrator.selection.estimator import Recipe, recipe_for
from orchestrator.selection.scoring import OF_FLOWS, PAPER_NAME, scores_of
from orchestrator.selection.seeds import OverSeeds
from orchestrator.store import calibrations, catalogue, runs, selections
from orchestrator.store.baselines import baseline_of
from orchestrator.store.calibrations import CalibrationInfo
from orchestrator.store.database import Database
from orchestrator.store.grids import ALL_FLOWS, GradedGrid, load_grid, metadata_columns
from orchestrator.store.runs import Run
from orchestrator.store.selections import StrategySpec
from orchestrator.wording import near_match


@dataclass(frozen=True, kw_only=True)
class Report(Evaluation):
    run: str
    task: str | None
    split: str | None
    model: str
    finished: bool
    complete: int  # questions that have all the results they need, labelled or not
    instances: int  # questions in the run
    calibration: str | None
    live: str | None  # the strategy that decided which jobs the run has
    baseline: str | None = None  # the method, if this is a baseline's own run
    measures: tuple[str, ...] = ()  # the names of those that the run has
    by: str | None = None  # the column of metadata whose values stand in `subjects`
    seeds: OverSeeds | None = None  # over the runs, reported with it, that differ only in a seed
    origins: tuple[str, ...] = ()  # the notes that say who else wrote its rationales
    prompts: tuple[Prompt, ...] = ()
    stored: bool = True  # False for a table of answers, which is no run of the lab

    @property
    def subject_columns(self) -> tuple[str, ...]:
        """The strategies to show for each subject."""
        if self.baseline:
            return (self.baseline,)
        return tuple(one.name for one in self.strategies if strategies.named(one.name).by_subject)

    @property
    def power_note(self) -> str | None:
        """How large a gain the verdict's test could have found, if there was such a test."""
        results = {one.name: one for one in self.strategies}
        own, control, oracle = map(results.get, (self.headline, self.control, "oracle"))
        if not (own and control and oracle and own.versus(self.control)) or oracle.prompts == 1:
            return None
        pair = f"of {self.headline} over {self.control}"
        if self.detectable_gain:
            return (
                f"A run of this size can detect a gain {pair} of {100 * self.detectable_gain:.1f} "
                "points or more, with 80% power."
            )
        room = 100 * ((oracle.accuracy or 0) - (control.accuracy or 0))
        return (
            f"A run of this size could not reliably detect any gain {pair}: even the oracle gains "
            f"only {room:.1f} points."
        )


def report(
    database: Database,
    name: str,
    calibration: str | None = None,
    tuned: bool = True,
    baselines: Sequence[str] | None = None,
    by: str | None = None,
    scores: Sequence[str] = (),
    learn_from: Sequence[str] | None = None,
) -> Report:
    """Fitted strategies come from the calibration, or else are cross-fitted.

    `baselines` are names. With None, those that suit the run are found. `by` names a column of the
    task's file, for each of whose values the report has the accuracies. Each of the `scores` adds
    IAP-ss and IAP-mv with that score. `learn_from` names the measures and scores that the learned
    strategies get, in place of the usual ones.
    """
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        own, live = baseline_of(connection, run), selections.live_selection(connection, run.id)
        column = None if by is None else _find_column(connection, run, by)
        elsewhere = tuple(written_elsewhere(connection, run))
        origins = [*older_recogniser(connection, run), *elsewhere]
        if baselines and (own or live):
            raise IapError(
                f"Run {name!r} is {'a baseline' if own else 'live'}, so its report cannot include "
                "another baseline. Leave out "
                f"--baseline{', and use `iapctl compare`' * bool(own)}."
            )
        if own and calibration is not None:
            raise IapError(
                f"Run {name!r} is a baseline, with nothing to fit. Leave out --calibration."
            )
        if calibration is not None and learn_from is not None:
            raise IapError(
                "A calibration's learned strategies are already fitted. Give --learn-from to "
                "`iapctl calibrate` instead."
            )
        by_id = catalogue.get_prompts(connection, run.prompt_ids)
        about: dict[str, Any] = {"by": column, "origins": elsewhere}
        about["prompts"] = tuple(by_id[one] for one in run.prompt_ids)
        if own:
            graded = load_grid(connection, run, by=column)
            search = rivals.search_of(connection, own)
            evaluation = evaluate_baseline(rivals.pairable(graded, search))
            described = _described(evaluation, run, len(graded.grid), origins, None)
            return replace(described, baseline=own.method, **about)
        if scores or learn_from:
            require_every_prompt(connection, run, "reported with other scores")
        if live:
            made = _live_report(connection, run, live.chooser, calibration)
            return replace(made, notes=(*made.notes, *origins), **about)
        fitted, notices, seen = None, [], None
        if calibration is not None:
            info, fitted = calibrations.get_calibration(connection, calibration)
            notices = calibrations.notices_for(
                connection, calibration, run.model, run.task, run.settings, run.samples
            )
            notices += _prompts_unknown_to(info, run)
        recipe = recipe_for(run.measures, learn_from)
        graded = load_grid(connection, run, fields_needed(run, tuned, fitted, recipe), by=column)
        check_signals(f"Run {name!r}", graded.grid, scores, learn_from or ())
        if fitted:
            seen = calibrations.fitted_on(connection, calibration, graded.grid.questions)
        found, about_rivals = rivals.find_rivals(connection, run, graded, baselines)
    evaluation = evaluate(
        *(graded.grid, graded.correct, graded.labelled, run.seed),
        tuned=tuned,
        calibration=fitted,
        fitted_on=seen,
        baselines=found,
        instances=rivals.instance_keys(graded),
        f1=graded.f1,
        recipe=recipe,
        scores=scores,
    )
    notices += [*origins, *trained_on(graded), *about_rivals]
    described = _described(evaluation, run, len(graded.grid), notices, calibration)
    return replace(described, **about)


def check_signals(
    source: str, grid: Grid, scores: Sequence[str], learn_from: Sequence[str] = ()
) -> None:
    """Refuse a misspelt name, which would otherwise only give a row without a figure."""
    if not grid.answered.any():  # With no answer yet, no job has any measure.
        return
    choices = (
        ("score", scores, [PAPER_NAME, *scores_of(grid)]),
        ("measure or score", learn_from, grid.measures),
    )
    for what, names, known in choices:
        for name in names:
            if name not in known:
                built_in = name in MEASURES or name in OF_FLOWS
                adding = "`iapctl measure`" if built_in else "`iapctl scores add`"
                raise NotFound(
                    f"{source} has no {what} {name!r}.{near_match(name, known)} It has "
                    f"{', '.join(known) or 'none'}. {adding} adds one to a run."
                )


def _find_column(connection: Connection, run: Run, name: str) -> str | None:
    """As the task's file spells it. None stands for the subjects."""
    require_every_prompt(connection, run, "broken down with --by")
    columns = metadata_columns(connection, run)
    if found := [one for one in columns if one.casefold() == name.casefold()]:
        return name if name in found else found[0]
    if name.casefold() == "subject":
        return None
    raise IapError(
        f"The questions of run {run.name!r} have no column {name!r}.{near_match(name, columns)} "
        f"Give --by one of: {', '.join(['subject', *columns])}."
    )


def unfinished(run: Run, complete: int) -> list[str]:
    """A notice, if the run needs one."""
    notice = (
        f"Run {run.name} is unfinished: {complete:,} of its {run.instances:,} questions are "
        "complete, and only those count."
    )
    return [notice] if complete < run.instances else []


def trained_on(graded: GradedGrid) -> list[str]:
    """A notice, if the run needs one."""
    count = int(graded.trained_on.sum())
    notice = (
        f"The accuracies leave out {count:,} of the questions, because a baseline's search used "
        "them to find one of the prompts."
    )
    return [notice] if count else []


def require_every_prompt(connection: Connection, run: Run, done: str) -> None:
    if selections.live_selection(connection, run.id):
        raise IapError(
            f"Run {run.name!r} is live, so it has only the jobs that its strategy needed and "
            f"cannot be {done}. Submit it again without --strategy; its jobs will be reused."
        )


def _prompts_unknown_to(info: CalibrationInfo, run: Run) -> list[str]:
    """A notice, if the run needs one."""
    extra = ",".join(str(one) for one in run.prompt_ids if one not in info.prompt_ids)
    notice = (
        f"Calibration {info.name} lacks the prompts {extra}. best-prompt and the other fitted "
        "strategies do not use them, while vote, confidence and iap-mv use them, so comparing the "
        "two kinds is unfair. Calibrate on the run's prompts."
    )
    return [notice] if extra else []


def fields_needed(
    run: Run, tuned: bool, calibration: Calibration | None = None, recipe: Recipe | None = None
) -> set[str]:
    """What to load of a run's grid for every strategy in its report."""
    fixed = strategies.fixed_rules(run.prompt_ids).values()
    found = {field for rule in fixed for field in fields_read(rule)}
    wanted = strategies.fitted(tuned)
    if calibration is None:
        learned = ALL_FLOWS.union((recipe or recipe_for(run.measures)).signals) if tuned else ()
        return found.union(learned, *(strategies.named(one).reads for one in wanted))
    rules = (one.rule for one in calibration.strategies if one.name in wanted and one.rule)
    return found.union(*map(fields_read, rules))


def _live_report(
    connection: Connection, run: Run, chooser: StrategySpec, calibration: str | None
) -> Report:
    if calibration not in (None, chooser.calibration):
        require_every_prompt(connection, run, "reported with another calibration")
    notices = calibrations.notices_for(
        connection, chooser.calibration, run.model, run.task, run.settings, run.samples
    )
    rule = chooser.rule(connection, run.prompt_ids)
    graded = load_grid(connection, run, fields_read(rule), partial=True)
    settled, evaluation = evaluate_live(
        *(chooser.strategy, rule, graded.grid, graded.correct, graded.labelled),
        finished=graded.finished,
        fitted_on=calibrations.fitted_on(connection, chooser.calibration, graded.grid.questions),
    )
    described = _described(
        evaluation, run, settled, notices + trained_on(graded), chooser.calibration
    )
    return replace(described, live=chooser.strategy)


def _described(
    evaluation: Evaluation, run: Run, complete: int, notices: list[str], calibration: str | None
) -> Report:
    notes = (*unfinished(run, complete), *notices, *evaluation.notes)
    notes += tuple(rivals.search_notes(evaluation.strategies))
    if not complete:
        evaluation = replace(evaluation, verdict="There is nothing to compare yet.")
    return Report(
        **vars(replace(evaluation, notes=notes)),
        run=run.name,
        task=run.task,
        split=run.split,
        model=run.model.name,
        finished=complete == run.instances,
        complete=complete,
        instances=run.instances,
        calibration=calibration,
        live=None,
        measures=tuple(sorted(run.measures)),
    )
