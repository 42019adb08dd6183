"""The errors that users are meant to read."""

from importlib.util import find_spec
from pathlib import Path


class IapError(Exception):
    """An error whose message says what happened, to which input, and what to do next."""


class NotFound(IapError):
    """A run, a task or the like was named, and there is none of that name."""


class Unreachable(IapError):
    """A server does not answer, or cannot serve just now. The same call may work later."""


class Busy(Unreachable):
    """Another process holds a lock that this call needs."""


class Stopped(Unreachable):
    """Somebody has stopped the private servers on purpose, so there is no use in waiting."""


class BadSetting(IapError):
    """The message names the setting as a flag. A config file names it as a key instead."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting, self.problem = setting, problem

    def __str__(self) -> str:
        return f"--{self.setting.replace('_', '-')} {self.problem}"


def described(error: Exception) -> str:
    """Our own errors explain themselves. Any other needs its type."""
    return str(error) if isinstance(error, IapError) else f"{type(error).__name__}: {error}"


def check_not_hidden(package: str) -> None:
    """Our packages have common names, and Python looks in the user's own folder first."""
    found, ours = find_spec(package), Path(__file__).parents[1] / package / "__init__.py"
    if found and found.origin and Path(found.origin).resolve() != ours.resolve():
        raise IapError(
            f"{found.origin} hides iapctl's own package {package!r}. Rename it, or start Python "
            "in another folder."
        )
