"""The HTTP service: JSON routes under /api, and the web pages."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline

from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.selector import flow_routes, material_routes, metrics, routes
from orchestrator.selector.guard import HEALTH, Guard, is_loopback
from orchestrator.selector.pages.problems import status_of
from orchestrator.selector.pages.site import add_pages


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
    app.add_middleware(Guard, token=token, loopback=loopback)
    app.add_exception_handler(IapError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    for topic in (routes, flow_routes, material_routes):
        app.include_router(topic.router, prefix="/api")
    add_pages(app)

    @app.get(HEALTH, tags=["operation"])
    def health() -> JSONResponse:
        """Whether the service can use its database. It needs no token, and so says no more."""
        try:
            with lab.database.snapshot():
                return JSONResponse({"ok": True})
        except IapError:
            return JSONResponse({"ok": False}, 503)

    @app.get("/metrics", tags=["operation"], response_class=Response)
    def prometheus() -> Response:
        """The lab's state in Prometheus's text format."""
        return Response(metrics.render(lab.database), media_type=metrics.CONTENT_TYPE)

    return app


def _refused(request: Request, error: Exception) -> Response:
    return _problem(status_of(error), str(error))


def _malformed(request: Request, error: Exception) -> Response:
    # FastAPI's own answer repeats the input, which JSON cannot always hold.
    problems = error.errors()[:10] if isinstance(error, RequestValidationError) else []
    each = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in problems)
    return _problem(422, f"{'; '.join(each)}. /docs describes the request.")


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status)
