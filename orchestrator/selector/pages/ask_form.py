"""The form for asking a new question. The guard refuses it when another site sends it."""

from typing import get_args
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from pydantic import TypeAdapter, ValidationError

from orchestrator.answers import Kind
from orchestrator.errors import IapError, Unreachable
from orchestrator.lab import Lab
from orchestrator.options import declared
from orchestrator.selection import strategies
from orchestrator.selection.rules import Rule
from orchestrator.selector.conventions import TheLab
from orchestrator.selector.pages.problems import PageRoute, explained, status_of
from orchestrator.selector.pages.rendering import page, run_address
from orchestrator.services import asking, calibrating, managing
from orchestrator.spec import DEFAULT_PROMPTS, JobSettings
from orchestrator.store import browsing

# By each field's name, which is also the name of its setting.
LABELS = {
    "question": "Question",
    "choices": "Choices",
    "kind": "Kind of answer",
    "strategy": "Strategy",
    "calibration": "Calibration",
    "model": "Model",
    "prompts": "Prompts",
    "max_new_tokens": "Most tokens in a rationale",
    "threshold": "Threshold",
}
_QUESTION = TypeAdapter(asking.Question)
_TOKENS = declared(JobSettings)["max_new_tokens"][1].usual

router = APIRouter(route_class=PageRoute)


@router.get("/ask")
def form_page(lab: TheLab) -> Response:
    return _form(lab, {})


@router.post("/ask")
async def ask(lab: TheLab, request: Request) -> Response:
    sent = dict(parse_qsl((await request.body()).decode(errors="replace")))
    given = {name: sent[name].replace("\r\n", "\n") for name in LABELS if name in sent}
    return await run_in_threadpool(_ask, lab, given)


def _ask(lab: Lab, given: dict[str, str]) -> Response:
    try:
        name, _ = asking.start(lab, _question(given))
    except IapError as error:
        return _form(lab, given, error)
    return RedirectResponse(run_address(managing.status_of(lab.database, name)), 303)


def _question(given: dict[str, str]) -> asking.Question:
    filled = {name: text.strip() for name, text in given.items() if text.strip()}
    choices = [line.strip() for line in filled.get("choices", "").split("\n") if line.strip()]
    try:
        return _QUESTION.validate_python({"question": "", **filled, "choices": choices})
    except ValidationError as error:
        first = error.errors()[0]
        raise IapError(f"{LABELS[str(first['loc'][0])]}: {first['msg']}.") from error


def _form(lab: Lab, given: dict[str, str], error: IapError | None = None) -> Response:
    """After an error, the form still holds all that was typed."""
    try:
        calibrations = [one.name for one in calibrating.list_calibrations(lab.database)]
        with lab.database.snapshot() as connection:
            models = browsing.model_names(connection)
    except Unreachable:
        if error is None:
            raise
        calibrations, models = [given["calibration"]] if "calibration" in given else [], []
    known = strategies.listed(samples=1).items()
    return page(
        "ask.html",
        status_of(error) if error else 200,
        error=error and explained(lab, error),
        labels=LABELS,
        given=dict.fromkeys(LABELS, "") | {"strategy": strategies.DEFAULT_STRATEGY} | given,
        kinds=get_args(Kind),
        plain=[name for name, one in known if issubclass(one, Rule) and not one.is_fitted()],
        fitted=[name for name, one in known if one.is_fitted()],
        calibrations=calibrations,
        models=models,
        usual={"model": lab.settings.model, "prompts": DEFAULT_PROMPTS, "max_new_tokens": _TOKENS},
    )
