"""Showing whatever goes wrong on a page as a page."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from orchestrator.errors import IapError, NotFound, Unreachable
from orchestrator.lab import Lab
from orchestrator.selector.pages.rendering import page, wants_page

_TITLES = {400: "That cannot be done", 404: "Not found", 503: "Not available right now"}


def status_of(error: Exception) -> int:
    return 404 if isinstance(error, NotFound) else 503 if isinstance(error, Unreachable) else 400


def explained(lab: Lab, error: IapError) -> str:
    """The user of private servers has no URLs to check, and needs only to start them."""
    parts = lab.private.parts() if lab.private and isinstance(error, Unreachable) else []
    if any(part.pid is None for part in parts if part.name != "worker"):
        return (
            "The database or the queue on this machine is not running. Run `iapctl up` in a "
            "terminal to start them. If that does not help, `iapctl doctor` says what is wrong."
        )
    return str(error)


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                message = f"The parameter `{first['loc'][-1]}` of this address is wrong."
                return _problem(request, 400, f"{message} {first['msg']}.")
            except IapError as error:
                return _problem(request, status_of(error), explained(request.app.state.lab, error))

        return handle_or_explain


async def no_such_page(request: Request, error: HTTPException) -> Response:
    if wants_page(request.scope):
        return _problem(request, 404, f"There is no page at {request.scope['path']}.")
    return await http_exception_handler(request, error)


def _problem(request: Request, status: int, message: str) -> Response:
    retry = status == 503 and request.method == "GET"
    return page("problem.html", status, title=_TITLES[status], message=message, retry=retry)
