"""The list of runs, with the lab's workers and problems, and one run's progress."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from orchestrator.selector.conventions import TheLab
from orchestrator.selector.pages.finding import ORDERS, Row, Search
from orchestrator.selector.pages.problems import PageRoute
from orchestrator.selector.pages.rendering import leaf, page
from orchestrator.selector.pages.standing import Standing
from orchestrator.selector.pages.starting import worker_is_starting
from orchestrator.selector.pages.visit import Visiting
from orchestrator.services import health
from orchestrator.store import browsing

router = APIRouter(route_class=PageRoute)


@router.get("/")
def lab_page(lab: TheLab, search: Annotated[Search, Query()]) -> Response:
    status = health.assess(lab)
    starting = worker_is_starting(lab, status.workers)
    with lab.database.snapshot() as connection:
        origins, times = browsing.origins(connection), browsing.arrivals(connection)
    rows = [
        Row(Standing(run, origins.get(run.name)), times[run.name].astimezone())
        for run in status.runs
        if run.kind != "token_map" and run.name in times  # unless it was deleted just now
    ]
    groups = search.grouped(rows)
    shown = leaf(groups[search.show], search.page)
    if shown.number != search.page:
        return RedirectResponse(search.address(page=shown.number))
    return page(
        "lab.html",
        search=search,
        orders=ORDERS,
        groups=groups,
        shown=shown,
        owners=sorted({row.standing.status.owner for row in rows}),
        workers=status.workers,
        problems=[one for one in status.problems if not (starting and one.name == "worker")],
        private=lab.private is not None,
        starting=starting,
    )


@router.get("/runs/{name}/progress")
def progress(visit: Visiting) -> Response:
    return page("progress.html", visit=visit)
