"""The client's methods that give results as data frames, arrays and figures.

pandas, xarray and matplotlib are imported only when one of these methods needs them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iapctl.arguments import Location, listed, path_of
from orchestrator.lab import Lab
from orchestrator.options import accepts
from orchestrator.reporting.figures import FigureKind, Record, figure_kind
from orchestrator.reporting.schema_reference import schema_reference
from orchestrator.services import flow_reading, plotting, showing
from orchestrator.services.flow_reading import Level
from orchestrator.services.plotting import PlotOptions, Plotted
from orchestrator.store.results import QuestionSummary, UnparsedJob

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import DataArray

_SCREEN_WIDTH = 495  # pixels: half of the PNG's, so that it is sharp on any screen


@dataclass(frozen=True, eq=False)
class Figure:
    """One figure of a run. A notebook displays it when it is a cell's last value."""

    run: str
    name: str
    _kind: FigureKind = field(repr=False)
    _record: Record = field(repr=False)

    @property
    def note(self) -> str:
        """The line under the figure, which says what was counted."""
        return self._record.note

    @cached_property
    def data(self) -> "DataFrame":
        """The numbers that the figure shows, with the same columns as its CSV file."""
        from pandas import DataFrame

        return DataFrame(self._record.columns)

    def save(self, file: Location) -> Path:
        """Write the figure in the format that the file's name ends with: png, pdf, svg or csv."""
        path = path_of(file)
        ending = plotting.check_format(path.suffix.lower().removeprefix("."))
        plotting.save(path.parent, {path.name: self._kind.file(self._record, ending)})
        return path

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self._kind.file(self._record, "png"), {"width": _SCREEN_WIDTH}


class Notebook:
    lab: Lab

    def results(self, run: str, columns: Sequence[str] | None = None) -> "DataFrame":
        """Return a data frame with a row for each finished job of a run, in the run's order.

        It has the columns of the view `results`, and one for each measure that is a single number.
        It is faster to name only the `columns` that you need.
        """
        from orchestrator.services import frames

        return frames.results(self.lab.database, run, columns)

    def flows(self, run: str, *, by: Level | None = None, log_odds: bool = False) -> "DataArray":
        """Return a run's flows as an xarray `DataArray`.

        Its dimensions are instance, prompt, sample, layer, head and flow. The values are the
        paper's flows unless `log_odds` is true, and NaN where a job has none. `by="layer"` averages
        over heads, and `by="job"` over layers too. A run that was imported with its heads pooled
        has no dimension head.
        """
        return flow_reading.labelled(self.lab.database, run, by, log_odds)

    def sql(self, query: str) -> "DataFrame":
        """Run one read-only query, and return its rows as a data frame.

        Other threads must not use iapctl while the query runs.
        """
        from orchestrator.services import frames

        return frames.query(self.lab.database, query)

    def schema(self) -> str:
        """Describe the views and functions that `sql` can use, as Markdown."""
        return schema_reference(self.lab.database)

    def questions(self, run: str) -> list[QuestionSummary]:
        """List a run's questions, each with how many of its jobs are finished and right."""
        return showing.questions(self.lab.database, run)[0]

    def unparsed(self, run: str) -> list[UnparsedJob]:
        """List the jobs in whose text no answer was recognised."""
        return showing.unparsed(self.lab.database, run)

    @accepts(PlotOptions)  # type: ignore[arg-type]  # It reads only a dataclass's fields.
    def plot(
        self,
        run: str,
        out: Location,
        *,
        figures: str | Iterable[str] = (),
        formats: str | Iterable[str] = (),
        **options: Any,
    ) -> Plotted:
        """Write a run's figures to the folder `out`.

        By default it writes every figure as PNG and PDF, with its data as CSV. The result lists the
        `files`, and gives the reason for each figure that was `skipped`.
        """
        made = plotting.plot_run(
            self.lab, run, path_of(out), listed(figures), listed(formats), _plot_options(options)
        )
        for note in made.notes:
            self.lab.notify(note)
        return made

    @accepts(PlotOptions)  # type: ignore[arg-type]
    def figure(self, run: str, name: str, *, log_odds: bool = False, **options: Any) -> Figure:
        """Return one figure with its data, such as accuracy, time or layers. No file is written."""
        kind = figure_kind(name)
        record = plotting.record_of(self.lab, run, kind, log_odds, _plot_options(options))
        return Figure(run, kind.name, kind, record)


def _plot_options(options: dict[str, Any]) -> PlotOptions:
    several = ("prompts", "jobs", "baselines", "scores")
    lists = {name: listed(options[name]) for name in several if options.get(name) is not None}
    given: dict[str, Any] = options | lists
    return PlotOptions(**given)
