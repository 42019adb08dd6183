"""Whatever goes wrong on a page is told as a page."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from orchestrator.errors import IapError, NotFound, Unreachable
from orchestrator.selector.pages.rendering import page

_TITLES = {400: "That cannot be done", 404: "Not found", 503: "A server is away"}


def status_of(error: Exception) -> int:
    return 404 if isinstance(error, NotFound) else 503 if isinstance(error, Unreachable) else 400


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                return _problem(400, f"In this address, `{first['loc'][-1]}`: {first['msg']}.")
            except IapError as error:
                return _problem(status_of(error), str(error))

        return handle_or_explain


async def no_such_page(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
        return _problem(404, f"There is no page at {path}.")
    return await http_exception_handler(request, error)


def _problem(status: int, message: str) -> Response:
    return page("problem.html", status, title=_TITLES[status], message=message, away=status == 503)
