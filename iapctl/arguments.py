"""The forms in which the client takes its arguments."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeVar

Location = str | PathLike[str]
Value = TypeVar("Value", str, int)


def listed(values: Value | Iterable[Value] | None) -> list[Value]:
    """One value counts as a list of one, so a name is never taken for its letters."""
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def path_of(location: Location) -> Path:
    """A notebook has no shell to expand `~`."""
    return Path(location).expanduser()
