"""Searching, filtering and sorting the list of runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from orchestrator.errors import NotFound
from orchestrator.selector.pages.rendering import address
from orchestrator.selector.pages.standing import STATES, Standing

GROUPS = ("all", *STATES, "imported", "asked")


@dataclass(frozen=True, slots=True)
class Row:
    standing: Standing
    added: datetime  # when it was submitted or imported, in this machine's time zone

    @property
    def groups(self) -> Iterator[str]:
        yield from ("all", self.standing.state)
        if self.standing.origin:
            yield "imported"
        if self.standing.status.kind == "ask":
            yield "asked"


# Each order's title and key. Rows with equal keys stay newest first.
ORDERS: dict[str, tuple[str, Callable[[Row], Any]]] = {
    "active": ("Active first", lambda row: not row.standing.status.moving),
    "newest": ("Newest", lambda row: 0),
    "oldest": ("Oldest", lambda row: row.added),
    "name": ("Name", lambda row: row.standing.status.name.casefold()),
    "task": ("Task", lambda row: (row.standing.status.task or "").casefold()),
    "model": ("Model", lambda row: row.standing.status.model.casefold()),
    "owner": ("Owner", lambda row: row.standing.status.owner.casefold()),
}


class Search(BaseModel):
    """The parameters of the list's address."""

    q: str = ""
    show: str = "all"
    owner: str | None = None
    since: date | None = None
    until: date | None = None
    sort: Literal["active", "newest", "oldest", "name", "task", "model", "owner"] = "active"
    page: int = 1

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, object]) -> dict[str, object]:
        """A form sends its empty fields too."""
        return {name: value for name, value in given.items() if value != ""}

    @property
    def narrows(self) -> bool:
        return bool(self.q or self.owner or self.since or self.until or self.show != "all")

    def address(self, **changes: object) -> str:
        """Of the first page, unless the changes name another."""
        changed = self.model_copy(update={"page": 1} | changes)
        return address(**changed.model_dump(exclude_defaults=True))

    def grouped(self, rows: list[Row]) -> dict[str, list[Row]]:
        """The matching rows of each group, in order."""
        if self.show not in GROUPS:
            raise NotFound(f"There is no filter {self.show!r}. Use one of: {', '.join(GROUPS)}.")
        kept = sorted(filter(self._matches, rows), key=lambda row: row.added, reverse=True)
        kept.sort(key=ORDERS[self.sort][1])
        found: dict[str, list[Row]] = {group: [] for group in GROUPS}
        for row in kept:
            for group in row.groups:
                found[group].append(row)
        return found

    def _matches(self, row: Row) -> bool:
        run = row.standing.status
        text = f"{run.name} {run.task or ''} {run.model} {run.owner}".casefold()
        return (
            all(word in text for word in self.q.casefold().split())
            and self.owner in (None, run.owner)
            and (self.since or date.min) <= row.added.date() <= (self.until or date.max)
        )
