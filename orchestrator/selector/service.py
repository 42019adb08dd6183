"""The HTTP service: JSON routes under /api, and the web pages."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.errors import Busy, IapError
from orchestrator.lab import Lab
from orchestrator.selector import flow_routes, material_routes, metrics, routes
from orchestrator.selector.guard import HEALTH, LIVENESS, Guard, is_loopback
from orchestrator.selector.pages.problems import status_of
from orchestrator.selector.pages.site import add_pages
from orchestrator.services.health import assess
from orchestrator.store.database import OVER_HTTP


def create_app(lab: Lab, host: str = "127.0.0.1") -> FastAPI:
    """`host` is the address that the app will be served on."""
    token, loopback = lab.settings.api_token, is_loopback(host)
    if not loopback and not token:
        raise IapError(
            f"Other machines could reach the service on {host!r}, so it needs a token. Set "
            "IAP_API_TOKEN to a long random text, or leave out --host."
        )
    app = FastAPIOffline(
        title="iapctl",
        summary="Tasks, prompts, runs, flows, reports, calibrations and selections.",
        version=version("iapctl"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.lab = lab
    app.add_middleware(_OverHttp)
    app.add_middleware(Guard, token=token, loopback=loopback)
    app.add_exception_handler(IapError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    for topic in (routes, flow_routes, material_routes):
        app.include_router(topic.router, prefix="/api")
    add_pages(app)

    @app.get(HEALTH, tags=["operation"])
    def health() -> JSONResponse:
        """Whether the lab is doing its work: 503 if `iapctl doctor` would find a problem with it.

        It needs no token, and so gives only the kinds of problem. `iapctl status` describes them.
        """
        try:
            kinds = sorted({problem.name for problem in assess(lab, only_active=True).problems})
        except IapError:
            kinds = ["postgres"]
        return JSONResponse({"ok": False, "problems": kinds}, 503) if kinds else _ok()

    @app.get(LIVENESS, tags=["operation"])
    def liveness() -> JSONResponse:
        """Whether this service answers and can read its database, whatever the workers do."""
        try:
            with lab.database.snapshot():
                return _ok()
        except IapError:
            return JSONResponse({"ok": False}, 503)

    @app.get("/metrics", tags=["operation"], response_class=Response)
    def prometheus() -> Response:
        """The lab's state in Prometheus's text format."""
        return Response(metrics.render(lab), media_type=metrics.CONTENT_TYPE)

    return app


class _OverHttp:
    """Marks all that a request does, so that it never waits long for a lock."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        earlier = OVER_HTTP.set(True)
        try:
            await self._app(scope, receive, send)
        finally:
            OVER_HTTP.reset(earlier)


def _ok() -> JSONResponse:
    return JSONResponse({"ok": True})


def _refused(request: Request, error: Exception) -> Response:
    response = _problem(status_of(error), str(error))
    if isinstance(error, Busy):
        response.headers["Retry-After"] = "5"
    return response


def _malformed(request: Request, error: Exception) -> Response:
    # FastAPI's own answer repeats the input, which JSON cannot always hold.
    problems = error.errors()[:10] if isinstance(error, RequestValidationError) else []
    each = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in problems)
    return _problem(422, f"{'; '.join(each)}. /docs describes the request.")


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status)
