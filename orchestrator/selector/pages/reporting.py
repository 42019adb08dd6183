"""A run's report, and its comparison with another run."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.errors import IapError, Unreachable
from orchestrator.measures import FLOWS
from orchestrator.reporting import reports
from orchestrator.selection.scoring import OF_FLOWS, PAPER_NAME
from orchestrator.selector.pages.problems import PageRoute, status_of
from orchestrator.selector.pages.rendering import page, run_address
from orchestrator.selector.pages.visit import Visit, Visiting, visit_of
from orchestrator.services import comparing
from orchestrator.store import browsing
from orchestrator.store.measures import shapes_of

# Past this many questions, fitting the tuned strategies is slow enough to be asked for.
TUNED_UNASKED = 500
_SUGGESTED = 12  # runs to compare with

router = APIRouter(route_class=PageRoute)


def _score_names(score: Annotated[list[str] | None, Query()] = None) -> tuple[str, ...]:
    """As the flag --score, it may be repeated or hold commas."""
    names = (name.strip() for each in score or () for name in each.split(","))
    return tuple(name for name in dict.fromkeys(names) if name not in ("", "none"))


Scores = Annotated[tuple[str, ...], Depends(_score_names)]


@router.get("/runs/{name}")
def report_page(visit: Visiting, scores: Scores, tuned: bool | None = None) -> Response:
    if visit.run.kind == "ask":
        return RedirectResponse(run_address(visit.status))
    database, name, fit = visit.lab.database, visit.run.name, _fits(visit, tuned)

    def work() -> dict[str, Any]:
        report = visit.recall(
            ("report", fit, scores),
            lambda: reports.report(database, name, tuned=fit, scores=scores),
        )
        reasons = _by_reason((one.name, one.reason) for one in report.strategies)
        return {"report": report, "reasons": reasons, "offered": _scores_of(visit)}

    return _page("report.html", work, visit=visit, scores=scores, tuned=tuned, fitted=fit)


@router.get("/runs/{name}/compare")
def compare_page(
    request: Request,
    visit: Visiting,
    scores: Scores,
    other: Annotated[str, Query(alias="with")] = "",
    pair: Annotated[list[str] | None, Query()] = None,
    tuned: bool | None = None,
) -> Response:
    database, run, other = visit.lab.database, visit.run, other.strip()
    pairs, fit = tuple(pair or ()), _fits(visit, tuned)
    with database.snapshot() as connection:
        known = [one for one in browsing.runs_of_tasks(connection) if one[0] != run.name]

    def work() -> dict[str, Any]:
        if not other:
            return {"paired": None}
        second = visit_of(request, other)
        paired = visit.recall(
            ("comparison", fit, pairs, scores),
            lambda: comparing.compare(database, run.name, other, fit, pairs, scores),
            second,
        )
        theirs = _scores_of(second)
        shared = [name for name in _scores_of(visit) if name in theirs]
        reasons = _by_reason((s.name, s.first.reason or s.second.reason) for s in paired.strategies)
        return {"paired": paired, "second": second, "reasons": reasons, "offered": shared}

    suggested = [(name, model) for name, task, model in known if task == run.task][:_SUGGESTED]
    choices = {"known": [name for name, _, _ in known], "suggested": suggested}
    asked = {"other": other, "pairs": pairs, "scores": scores, "tuned": tuned, "fitted": fit}
    return _page("compare.html", work, visit=visit, **choices, **asked)


def _fits(visit: Visit, tuned: bool | None) -> bool:
    return visit.run.instances <= TUNED_UNASKED if tuned is None else tuned


def _scores_of(visit: Visit) -> list[str]:
    """The scores that a report of the run can add to the paper's."""
    with visit.lab.database.snapshot() as connection:
        measures = [name for name, shape in shapes_of(connection, visit.run).items() if not shape]
    of_flows = [name for name in OF_FLOWS if name != PAPER_NAME and FLOWS in visit.run.measures]
    return [*visit.run.scores, *measures, *of_flows]


def _by_reason(reasons: Iterable[tuple[str, str | None]]) -> dict[str, list[str]]:
    """The strategies that have no result, under the reason why."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            names.setdefault(reason, []).append(name)
    return names


def _page(template: str, work: Callable[[], dict[str, Any]], **values: Any) -> Response:
    """If the work is refused, the reason stands within the run's page, beside its other tabs."""
    try:
        return page(template, **values, **work(), why=None)
    except Unreachable:
        raise
    except IapError as error:
        return page(template, status_of(error), **values, why=str(error))
