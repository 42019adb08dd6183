"""A run's figures, one at a time, and their files."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from orchestrator.errors import IapError, NotFound, Unreachable
from orchestrator.reporting import figures
from orchestrator.reporting.figures import FigureKind
from orchestrator.selector.pages.problems import PageRoute
from orchestrator.selector.pages.rendering import HEADERS, page
from orchestrator.selector.pages.snapshots import Shelf, Snapshot
from orchestrator.selector.pages.visit import Visit, Visiting
from orchestrator.selector.turns import HEAVY
from orchestrator.services.plotting import check_format

router = APIRouter(route_class=PageRoute)


@router.get("/runs/{name}/figures")
def figure_page(
    request: Request, visit: Visiting, show: str | None = None, odds: bool = False
) -> Response:
    kinds = figures.figures_of(figures.Source(visit.lab.database, visit.run.name))
    kind = figures.figure_kind(show or kinds[0].name)
    odds, at, why = odds and kind.has_log_odds, None, None
    try:
        at = _snapshot(request.app.state.shelf, visit, kind, odds).digest
    except Unreachable:
        raise
    except IapError as error:
        why = str(error)
    offered = {"kinds": kinds, "formats": figures.MEDIA_TYPES}
    return page("figures.html", visit=visit, kind=kind, odds=odds, at=at, why=why, **offered)


@router.get("/runs/{name}/figures/{figure}.{ending}")
def figure_file(
    request: Request,
    visit: Visiting,
    figure: str,
    ending: str,
    odds: bool = False,
    at: str | None = None,
) -> Response:
    """`at` names the snapshot that a page showed. Without it, the file has the newest data."""
    kind, ending = figures.figure_kind(figure), check_format(ending)
    odds = odds and kind.has_log_odds
    content = _snapshot(request.app.state.shelf, visit, kind, odds, at).file(ending)
    name = f"{visit.run.name}-{kind.name}{'-log-odds' if odds else ''}.{ending}"
    named = {"Content-Disposition": f"inline; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, media_type=figures.MEDIA_TYPES[ending], headers=HEADERS | named)


def _snapshot(
    shelf: Shelf, visit: Visit, kind: FigureKind, odds: bool, at: str | None = None
) -> Snapshot:
    figure = visit.run.id, kind.name, odds

    def take() -> Snapshot:
        record = kind.record(figures.Source(visit.lab.database, visit.run.name), odds)
        return shelf.add(figure, Snapshot.of(kind, record))

    found = shelf.get(figure, at or visit.recall(figure, lambda: take().digest))
    if found is None:
        with HEAVY:
            found = take()
    if at not in (None, found.digest):
        raise NotFound(
            "The run has changed since this figure was drawn, and the earlier data is no longer "
            "held. Load the figure's page again, and download the file from there."
        )
    return found
