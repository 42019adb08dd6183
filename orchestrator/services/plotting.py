"""Writing a run's figures to a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import IapError, NotFound, Unreachable
from orchestrator.lab import Lab
from orchestrator.reporting.figures import (
    MEDIA_TYPES,
    FigureKind,
    Record,
    Source,
    figure_kind,
    figures_of,
)
from orchestrator.reporting.figures.tokens import mapped_jobs, right_and_wrong
from orchestrator.reporting.reports import check_signals
from orchestrator.services import calibrating, showing, token_maps
from orchestrator.spec import PATIENCE


@dataclass(frozen=True, kw_only=True)
class PlotOptions:
    """What a run's figures show. Each field is a flag of `iapctl plot`."""

    instance: str | None = None
    prompts: Sequence[int] = ()
    jobs: Sequence[int] = ()
    calibration: str | None = None
    baselines: Sequence[str] | None = None
    scores: Sequence[str] = ()
    tuned: bool | None = None
    patience: float | None = None

    def __post_init__(self) -> None:
        if self.prompts and self.instance is None:
            raise IapError("--prompt chooses among the jobs of one question. Give --instance too.")


@dataclass(frozen=True)
class Plotted:
    files: list[Path]
    skipped: dict[str, str]  # the reason, by the figure's name
    notes: list[str]  # for the user, with those reasons among them
    whole: bool  # Something was drawn, and so was every figure that was named.


def plot_run(
    lab: Lab,
    run: str,
    folder: Path,
    names: Sequence[str],
    formats: Sequence[str],
    options: PlotOptions,
) -> Plotted:
    """Write the named figures, or all that suit the run, each with its data as CSV."""
    wanted = [*names, *["token-map"] * bool(options.jobs or options.instance is not None)]
    kinds = [figure_kind(name) for name in dict.fromkeys(wanted)]
    endings = [check_format(one) for one in dict.fromkeys([*(formats or ("png", "pdf")), "csv"])]
    source = _source(lab, run, options)
    kinds = kinds or list(figures_of(source))
    files, skipped = draw_run(lab, source, kinds, endings, folder, options.patience)
    notes = [f"Skipped {', '.join(its)}. {reason}" for reason, its in skipped.items()]
    drawn = {kind.name for kind in kinds}.difference(*skipped.values())
    if drawn & {"accuracy", "time"} and options.tuned is None and not source.tuned:
        notes.append(
            "The tuned and learned strategies are left out, because fitting them would load all of "
            "this run's flows into memory. --tuned adds them."
        )
    reasons = {name: reason for reason, its in skipped.items() for name in its}
    return Plotted(files, reasons, notes, whole=bool(drawn) and not (wanted and skipped))


def record_of(lab: Lab, run: str, kind: FigureKind, log_odds: bool, options: PlotOptions) -> Record:
    """One figure's data. It raises IapError if the run cannot give that figure."""
    if log_odds and not kind.has_log_odds:
        raise IapError(f"The figure {kind.name} shows no flows. Leave out log_odds.")
    source = _source(lab, run, options)
    if kind.name == "token-map":
        _compute_maps(lab, source, options.patience)
    return kind.record(source, log_odds)


def check_format(ending: str) -> str:
    if ending not in MEDIA_TYPES:
        formats = ", ".join(MEDIA_TYPES)
        raise IapError(f"There is no figure format {str(ending)!r}. Choose among {formats}.")
    return str(ending)


def _source(lab: Lab, run: str, options: PlotOptions) -> Source:
    source = Source(
        lab.database,
        run,
        calibration=options.calibration,
        tuned=options.tuned,
        rivals=options.baselines,
        scores=options.scores,
    )
    if options.scores:
        check_signals(f"Run {run!r}", source.stored.grid, options.scores)
    source.jobs = [*options.jobs, *jobs_of(source, options.instance, list(options.prompts))]
    if options.calibration is not None:
        calibrating.get_calibration(lab.database, options.calibration)
    return source


def draw_run(
    lab: Lab,
    source: Source,
    kinds: Sequence[FigureKind],
    formats: list[str],
    folder: Path,
    patience: float | None,
) -> tuple[list[Path], dict[str, list[str]]]:
    """The files that were written, and by reason, the figures that were not."""
    written: list[Path] = []
    skipped: dict[str, list[str]] = {}
    # The token map goes last, as it may have to wait for a model to load.
    for kind in sorted(kinds, key=lambda kind: kind.name == "token-map"):
        try:
            if kind.name == "token-map":
                _compute_maps(lab, source, patience)
            files = _files(kind, source, formats)
        except IapError as error:
            if isinstance(error, Unreachable) and kind.name != "token-map":
                raise
            skipped.setdefault(str(error), []).append(kind.name)
        else:
            save(folder, files)
            written += (folder / name for name in files)
    return written, skipped


def jobs_of(source: Source, instance: str | None, prompts: list[int]) -> list[int]:
    if instance is None:
        return []
    question = showing.question(source.database, source.run.name, instance)
    finished = {
        one.prompt_id: one.job_id for one in question.prompts if one.job_id and not one.sample
    }
    if lacking := [number for number in prompts if number not in finished]:
        raise NotFound(
            f"Instance {question.instance_id!r} has no finished job with prompt {lacking[0]}. "
            f"`iapctl show {question.run} INSTANCE` lists its prompts."
        )
    return [finished[number] for number in prompts] or right_and_wrong(source, question.instance_id)


def _compute_maps(lab: Lab, source: Source, patience: float | None) -> None:
    # Fixed here, so that the figure shows the jobs that were waited for.
    source.jobs = [job.job_id for job in mapped_jobs(source)]
    if any(token_maps.status(lab.database, job).state != "done" for job in source.jobs):
        lab.notify("Asking a worker for the token map.")
        usual = PATIENCE if lab.private else 0
        token_maps.wait(lab, source.jobs, source.run.name, usual if patience is None else patience)


def _files(kind: FigureKind, source: Source, formats: list[str]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for log_odds in (False, True) if kind.has_log_odds else (False,):
        record = kind.record(source, log_odds)
        stem = f"{kind.name}-log-odds" if log_odds else kind.name
        files |= {f"{stem}.{ending}": kind.file(record, str(ending)) for ending in formats}
    return files


def save(folder: Path, files: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise IapError(
            f"Cannot write to {error.filename or folder}: {error.strerror}. Choose another --out."
        ) from error
