"""The JSON route for a run's flows."""

from typing import Annotated

from fastapi import Query

from orchestrator.selector.conventions import Page, Paging, RunName, TheLab, new_router
from orchestrator.selector.turns import HEAVY
from orchestrator.services import flow_reading
from orchestrator.services.flow_reading import JobFlows, Level

router = new_router()


@router.get("/runs/{run}/flows", tags=["runs"])
def list_flows(
    lab: TheLab,
    run: RunName,
    window: Paging,
    by: Annotated[Level, Query(description="Give flows by job, by layer or by head.")] = "job",
    log_odds: Annotated[bool, Query(description="Give log-odds flows instead.")] = False,
    instance: Annotated[str | None, Query(description="Only the question of this id.")] = None,
) -> Page[JobFlows]:
    """List the flows of each finished job, in the run's order.

    A page holds at most 500,000 flows, so its `limit` may be lower than the one that was asked for.
    """
    with HEAVY:
        items, total, limit = flow_reading.page(
            lab.database, run, by, log_odds, instance, window.offset, window.limit
        )
    return Page(items, total, window.offset, limit)
