"""A run's questions, and one question with all its prompts."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import RedirectResponse

from orchestrator.candidates import Candidate
from orchestrator.errors import NotFound
from orchestrator.selector.pages import comparison
from orchestrator.selector.pages.outcomes import FILTERS, Outcome, Outcomes, read_outcomes
from orchestrator.selector.pages.problems import PageRoute
from orchestrator.selector.pages.rendering import PAGE_SIZE, address, leaf, page, run_address
from orchestrator.selector.pages.visit import Visit, Visiting
from orchestrator.services import showing, token_maps
from orchestrator.services.token_maps import MapStatus
from orchestrator.store import browsing
from orchestrator.store.results import QuestionResults

_OPENING = 240  # characters of a question in the list

router = APIRouter(route_class=PageRoute)


@dataclass(frozen=True)
class View:
    """The parameters of a question's page. An id can be any text, so it is no part of the path."""

    id: str
    filter: str | None = None
    by: str | None = None
    prompt: int | None = None
    odds: bool | None = None
    sample: int | None = None

    def address(self, run: str, *further: str, **changes: object) -> str:
        return address("runs", run, "question", *further, **asdict(self) | changes)

    def showing(self, run: str, one: Candidate) -> str:
        """The same page with another job's heads."""
        return self.address(run, prompt=one.prompt_id, sample=one.sample or None) + "#heads"


Viewing = Annotated[View, Depends()]


@router.get("/runs/{name}/questions")
def list_page(
    visit: Visiting, filter: str = "all", number: Annotated[int, Query(alias="page")] = 1
) -> Response:
    if visit.run.kind == "ask":
        return RedirectResponse(run_address(visit.status))
    outcomes = _outcomes(visit)
    shown = leaf(outcomes.kept(filter), number)
    if shown.number != number:
        last = address("runs", visit.run.name, "questions", filter=filter, page=shown.number)
        return RedirectResponse(last)
    with visit.lab.database.snapshot() as connection:
        openings = browsing.openings(connection, [one.entry.id for one in shown.items], _OPENING)
    values = {"outcomes": outcomes, "filters": FILTERS, "current": filter, "openings": openings}
    return page("questions.html", visit=visit, shown=shown, **values)


@router.get("/runs/{name}/question")
def question_page(visit: Visiting, view: Viewing) -> Response:
    outcomes = _outcomes(visit)
    entry = _find(visit, outcomes, view.id).entry
    question = _question(visit, view)
    # Before the cards, so that a map stored in between is still watched for.
    maps = _maps(visit, question)
    with visit.lab.database.snapshot() as connection:
        verdicts = comparison.verdicts(connection, visit.run, entry)
        verdict = comparison.find_verdict(verdicts, view.by)
        cards = comparison.cards(connection, question, bool(view.odds))
        wanted = Candidate(view.prompt, view.sample or 0) if view.prompt else verdict.chosen
        focus = _card(cards, wanted or next(iter(cards)))
        heads = comparison.head_maps(connection, focus)
    siblings = [one.entry.name for one in outcomes.kept(view.filter or "all")]
    place = siblings.index(entry.name) if entry.name in siblings else None
    return page(
        "question.html",
        visit=visit,
        view=view,
        entry=entry,
        question=question,
        verdicts=verdicts,
        verdict=verdict,
        cards=cards,
        focus=focus,
        heads=heads,
        siblings=siblings,
        place=place,
        list_page=(place or 0) // PAGE_SIZE + 1,
        filter=FILTERS[view.filter or "all"],
        maps=maps,
        anchor=_anchor,
        **_watching(visit, view, question, maps),
    )


@router.post("/runs/{name}/question/maps")
def request_map(visit: Visiting, view: Viewing, of: int, of_sample: int = 0) -> Response:
    jobs = {one.candidate: one.job_id for one in _question(visit, view).prompts}
    if (job_id := jobs.get(own := Candidate(of, of_sample))) is None:
        raise NotFound(f"This question has no result for prompt {own}, so there is nothing to map.")
    token_maps.request(visit.lab, job_id, visit.run.name, retry=True)
    return RedirectResponse(f"{view.address(visit.run.name)}#prompt-{_anchor(own)}", 303)


@router.get("/runs/{name}/question/maps")
def watch_maps(visit: Visiting, view: Viewing, states: str) -> Response:
    """`states` are those that the page shows."""
    question = _question(visit, view)
    watching = _watching(visit, view, question, _maps(visit, question))
    unchanged = watching["states"] == states
    return page("mapping.html", awaited=watching["awaited"] if unchanged else None)


def _anchor(one: Candidate) -> str:
    return f"{one.prompt_id}-{one.sample}" if one.sample else str(one.prompt_id)


def _question(visit: Visit, view: View) -> QuestionResults:
    return showing.question(visit.lab.database, visit.run.name, view.id)


def _maps(visit: Visit, question: QuestionResults) -> dict[Candidate, MapStatus]:
    return {
        one.candidate: token_maps.status(visit.lab.database, one.job_id)
        for one in question.prompts
        if one.job_id
    }


def _watching(
    visit: Visit, view: View, question: QuestionResults, maps: dict[Candidate, MapStatus]
) -> dict[str, Any]:
    """How the question stands, and the address to watch while a result or a map is on its way."""
    # There is a map's state for each finished job, so a new result changes the list too.
    states: list[str] = [one.state for one in maps.values()]
    starting = "no_worker" in states and visit.starting
    waiting = any(one.state in ("queued", "assigned") for one in question.prompts)
    unsettled = visit.run.growing and visit.status.moving and question.choice is None
    joined = "-".join(map(str, [*states, starting, waiting or unsettled]))
    on_its_way = waiting or unsettled or "waiting" in states or "no_worker" in states
    awaited = view.address(visit.run.name, "maps", states=joined) if on_its_way else None
    return {"states": joined, "starting": starting, "awaited": awaited}


def _outcomes(visit: Visit) -> Outcomes:
    return visit.recall("outcomes", lambda: read_outcomes(visit.lab.database, visit.run))


def _find(visit: Visit, outcomes: Outcomes, name: str) -> Outcome:
    for one in outcomes.kept("all"):
        if one.entry.name == name:
            return one
    raise NotFound(
        f"Run {visit.run.name!r} has no question {name!r}. Its Questions tab lists them."
    )


def _card(cards: dict[Candidate, comparison.Card], prompt: Candidate) -> comparison.Card:
    if prompt not in cards:
        known = ", ".join(map(str, cards))
        raise NotFound(f"This question has no job for prompt {prompt}. Use one of: {known}.")
    return cards[prompt]
