"""Servers' URLs: refusing those that would be misread, and showing the rest without a password."""

import re

from orchestrator.errors import IapError

# Up to the last @, so that a password whose own @ or / was not encoded is hidden whole.
_IN_AUTHORITY = re.compile(r"(?<=://)([^:/]*):(.*)@", re.DOTALL)
# To the end, for the same reason with &.
_IN_QUERY = re.compile(r"(password=).*", re.DOTALL | re.IGNORECASE)
# Redis has no need of a user's name, so this is a password whose colon was forgotten.
_BARE = re.compile(r"^(redis[^:]*://)[^:/]+@")
# Outside a socket's path, an @ past the host's end belongs to a password that was cut short.
_LATE_AT = re.compile(r"(?!redis\+socket:///).*://.*[/?#].*@")
_REDIS_SCHEMES = ("redis://", "rediss://", "redis+socket://")
_SHAPE = re.compile(
    r"(?P<scheme>[\w+]+)://([^:/]*(:(?P<password>.*))?@)?"
    r"(\[[^\]]*\]|[^:/?@\[\]]*)(:[0-9]{1,5})?([/?].*)?",
    re.DOTALL,
)


def masked(url: str) -> str:
    return _BARE.sub(r"\1***@", _IN_AUTHORITY.sub(r"\1:***@", _IN_QUERY.sub(r"\1***", url)))


def checked_database_url(url: str) -> str:
    if not _is_sound(url, "postgres", ends_password=r"@|\?\w+="):
        raise _refusal("IAP_DATABASE_URL", "Postgres", "postgresql://USER:PASSWORD@HOST:5432/NAME")
    return url


def checked_broker_url(url: str) -> str:
    if (
        not url.startswith(_REDIS_SCHEMES)
        or _LATE_AT.match(url)
        or not _is_sound(url, "redis", ends_password=r"[@/?#\[\]]")
    ):
        raise _refusal("IAP_BROKER_URL", "Redis", "redis://:PASSWORD@HOST:6379/0")
    return url


def _is_sound(url: str, scheme: str, ends_password: str) -> bool:
    """A driver would take the rest of such a password for a host, look it up, and quote it."""
    parts = _SHAPE.fullmatch(url)
    return bool(
        parts
        and parts["scheme"].startswith(scheme)
        and not re.search(ends_password, parts["password"] or "")
    )


def _refusal(variable: str, server: str, form: str) -> IapError:
    return IapError(
        f"{variable} is not a {server} URL that can be read. Write it as {form}, with special "
        "characters %-encoded: @ as %40, / as %2F and % as %25."
    )
