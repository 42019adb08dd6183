"""What all JSON routes share: paging, the form of an error, exact bodies, and examples."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Body, Depends, Path, Query, Request
from pydantic import ConfigDict, with_config

from orchestrator.lab import Lab

Item = TypeVar("Item")
PAGE, _MOST_ITEMS = 100, 1000
# A misspelt field would otherwise run another experiment than was meant.
exact = with_config(ConfigDict(extra="forbid"))


@dataclass(frozen=True)
class Problem:
    detail: str  # what happened, and what to do next


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int
    offset: int
    limit: int


@dataclass(frozen=True)
class Window:
    offset: Annotated[int, Query(ge=0, lt=2**31, description="How many items to skip.")] = 0
    limit: Annotated[int, Query(ge=1, le=_MOST_ITEMS, description="The most to return.")] = PAGE

    def of(self, everything: list[Item]) -> Page[Item]:
        return self.holding(everything[self.offset : self.offset + self.limit], len(everything))

    def holding(self, items: list[Item], total: int) -> Page[Item]:
        return Page(items, total, self.offset, self.limit)


def example(value: object) -> dict[str, Any]:
    """What /docs fills in. Without one it invents a value for every field, which is refused."""
    return {"example": {"summary": "An example", "value": value}}


def body(value: dict[str, Any]) -> Any:
    return Body(openapi_examples=example(value))


def in_path(description: str, value: object) -> Any:
    return Path(description=description, openapi_examples=example(value))


def _lab(request: Request) -> Lab:
    lab: Lab = request.app.state.lab
    return lab


TheLab = Annotated[Lab, Depends(_lab)]
Paging = Annotated[Window, Depends()]
# The examples follow each other. This is the run that the example of POST /api/runs makes.
EXAMPLE_RUN = "demo-1"
RunName = Annotated[str, in_path("The run's name.", EXAMPLE_RUN)]


def new_router() -> APIRouter:
    return APIRouter(responses={"4XX": {"model": Problem}, 503: {"model": Problem}})
