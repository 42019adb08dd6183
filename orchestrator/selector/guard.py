"""What every request passes before it reaches a route."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.selector.pages.rendering import refusal_page, wants_page

MOST_BYTES = 2**20  # of a request's body
HEALTH, LIVENESS = "/healthz", "/livez"  # These need no token.


def is_loopback(host: str) -> bool:
    """By its text alone: a name that resolves to this machine today may not tomorrow."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, loopback: bool) -> None:
        self._app, self._token, self._loopback = app, token, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if refusal is None:
            await self._app(scope, receive, send)
            return
        status, detail = refusal
        response: Response = JSONResponse({"detail": detail}, status)
        if wants_page(scope):
            response = refusal_page(status, detail)
        if status == 401:  # Basic, so that a browser asks for the token.
            response.headers["WWW-Authenticate"] = 'Basic realm="iapctl"'
        await response(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        # A page can point its own name at 127.0.0.1, and is then of the same origin.
        if self._loopback and not _names_loopback(headers.get("host", "")):
            return 403, "This service is for this machine only. Call it as localhost or 127.0.0.1."
        if _from_another_site(scope["method"], headers):
            return 403, "A page of another site sent this request. Use the service's own address."
        if (
            self._token
            and scope["path"] not in (HEALTH, LIVENESS)
            and not _holds(headers, self._token)
        ):
            return 401, "The token is missing or wrong. Send `Authorization: Bearer TOKEN`."
        if "transfer-encoding" in headers:
            return 411, "The request does not state its length. Add a Content-Length header."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"The request is too large. Send at most {MOST_BYTES:,} bytes."
        return None


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


def _from_another_site(method: str, headers: Headers) -> bool:
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        return True
    # An image or a frame sends no Origin. Following a link is the user's own act.
    by_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not by_link


def _holds(headers: Headers, token: str) -> bool:
    """As a bearer token, or as the password of any user."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    given = credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(credentials).partition(b":")[2]
    return secrets.compare_digest(given, token.encode())
