"""The figures by name."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.baselines.opro import Opro
from orchestrator.errors import IapError, NotFound
from orchestrator.reporting.figures import flows, search, strategies, tokens
from orchestrator.reporting.figures.record import MEDIA_TYPES, Record
from orchestrator.reporting.figures.source import Source
from orchestrator.store.database import Database


@dataclass(frozen=True)
class FigureKind:
    name: str
    title: str
    description: str
    has_log_odds: bool  # it shows flows, so `log_odds` changes it
    record: Callable[[Source, bool], Record]  # raises IapError if the run cannot give it

    def file(self, record: Record, file_format: str) -> bytes:
        if file_format == "csv":
            return record.csv()
        from orchestrator.reporting.figures.drawing import draw

        return draw(self.name, record, file_format)


FIGURES = (
    FigureKind(
        "accuracy",
        "Accuracy by strategy",
        "Each strategy's accuracy, with its 95% interval.",
        False,
        strategies.accuracy,
    ),
    FigureKind(
        "token-map",
        "Token map",
        "Token-by-token saliency of a right and a wrong rationale (the paper's Figure 2).",
        True,
        tokens.token_map,
    ),
    FigureKind(
        "flows",
        "Flows of right and wrong answers",
        "The three mean flows of right and of wrong answers (the paper's Figure 3).",
        True,
        flows.overall,
    ),
    FigureKind(
        "layers",
        "Flows by layer",
        "Each layer's flows in right and in wrong answers (the paper's Figure 4).",
        True,
        flows.by_layer,
    ),
    FigureKind(
        "heads",
        "Flows by layer and head",
        "Each head's mean flows, and the ratio of right to wrong answers (the paper's Figure 5).",
        True,
        flows.by_head,
    ),
    FigureKind(
        "time",
        "Accuracy against time",
        "Each strategy's accuracy against the seconds that it needs (the paper's Figure 6).",
        False,
        strategies.against_time,
    ),
    FigureKind(
        "calibration",
        "Calibration curve",
        "The accuracy and cost of IAP-ss as its threshold rises.",
        False,
        strategies.threshold_curve,
    ),
)
_SEARCH = FigureKind(
    "search",
    "OPRO's search",
    "Each prompt's accuracy on the training questions, step by step.",
    False,
    search.curve,
)


def figures_of(source: Source) -> tuple[FigureKind, ...]:
    """The figures that apply to a run. A baseline's run has no flows."""
    if source.baseline is None:
        return FIGURES
    return (figure_kind("accuracy"), *[_SEARCH] * (source.baseline.method == Opro.name))


def figure_kind(name: str) -> FigureKind:
    for kind in (*FIGURES, _SEARCH):
        if kind.name == name:
            return kind
    names = ", ".join(kind.name for kind in (*FIGURES, _SEARCH))
    raise NotFound(f"There is no figure named {name!r}. Choose among {names}.")


def render(
    database: Database, run_name: str, figure_name: str, file_format: str, log_odds: bool = False
) -> bytes:
    """One figure as a file. This only reads, and any thread may call it."""
    kind = figure_kind(figure_name)
    if file_format not in MEDIA_TYPES:
        formats = ", ".join(MEDIA_TYPES)
        raise IapError(f"There is no figure format {file_format!r}. Choose among {formats}.")
    return kind.file(kind.record(Source(database, run_name), log_odds), file_format)
