"""From a template to a response. Users' and models' text is shown, and never obeyed."""

import base64
import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import Headers
from starlette.types import Scope

from orchestrator.dispatch.status import RunStatus
from orchestrator.errors import NotFound
from orchestrator.tasks.posing import INSTANCE
from orchestrator.wording import counted, duration

Item = TypeVar("Item")

PAGE_SIZE = 50
STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With none at all, a form's Origin would be "null".
    "Cache-Control": "private, no-cache",
}
# Control characters but for tab and line ends, and the marks that reorder the text around them.
_UNSEEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Leaf(Generic[Item]):
    """One page of a long list."""

    items: list[Item]
    number: int
    last: int


def leaf(everything: list[Item], number: int) -> Leaf[Item]:
    """A list can shrink while it is open, so a page beyond its end gives the last page."""
    last = max(1, -(-len(everything) // PAGE_SIZE))
    if number < 1:
        raise NotFound(f"This list has no page {number}. Its pages go from 1 to {last}.")
    number = min(number, last)
    return Leaf(everything[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, last)


def address(*parts: str, **query: object) -> str:
    """A path of this site. A parameter that is None is left out, and a list is repeated."""
    known = {name: value for name, value in query.items() if value is not None}
    given = urlencode(known, doseq=True)
    return "/" + "/".join(quote(part, safe="") for part in parts) + (f"?{given}" if given else "")


def run_address(run: RunStatus) -> str:
    """A run's first page. A question that was asked has nothing to report but its answer."""
    if run.kind == "ask":
        return address("runs", run.name, "question", id=INSTANCE)
    return address("runs", run.name)


def wants_page(scope: Scope) -> bool:
    """Whether a person's browser sent the request, rather than a program."""
    accepted = Headers(scope=scope).get("accept", "")
    return "text/html" in accepted and not scope["path"].startswith("/api/")


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status, HEADERS)


def refusal_page(status: int, message: str) -> HTMLResponse:
    """The guard would refuse this browser the style sheet too, so the page holds its own copy."""
    style = (STATIC / "style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    response = page("refusal.html", status, code=status, message=message, style=Markup(style))
    response.headers["Content-Security-Policy"] = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; frame-ancestors 'none'"
    )
    return response


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
    return "" if value is None else value


def _sentence(message: str) -> Markup:
    """A message of the product's, with its `commands` set as code."""
    parts = str(_shown(message)).split("`")
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(one) if n % 2 else one for n, one in enumerate(parts))


def _with_breaks(text: str) -> Markup:
    """A line break has no width to shade, so each gets a mark."""
    return Markup('<i class="break"></i>\n').join(str(_shown(text)).split("\n"))


def _moment(time: datetime) -> Markup:
    """In this machine's time zone."""
    return Markup('<time datetime="{}">{}</time>').format(
        time.isoformat(timespec="seconds"), f"{time.astimezone():%Y-%m-%d %H:%M}"
    )


_TEMPLATES = Environment(
    loader=PackageLoader("orchestrator.selector.pages"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"address": address, "run_address": run_address}
_TEMPLATES.tests["startswith"] = str.startswith
_TEMPLATES.filters |= {
    "sentence": _sentence,
    "with_breaks": _with_breaks,
    "moment": _moment,
    "counted": counted,
    "time_left": duration,
    "p_value": lambda p: "" if p is None else "<.001" if p < 0.001 else f"{p:.3f}",
    "number": lambda value, style=",": "" if value is None else format(value, style),
}
