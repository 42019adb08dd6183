"""Queueing several planned runs together, without waiting for them."""

from collections.abc import Sequence

from orchestrator.lab import Lab
from orchestrator.services import managing, submitting
from orchestrator.services.planning import Plan
from orchestrator.services.submitting import Submitted


def launch_all(lab: Lab, plans: Sequence[Plan]) -> list[Submitted]:
    """Every name is checked before any run is stored."""
    for plan in plans:
        submitting.check_name_is_free(lab.database, plan)
    lab.broker.check()
    names = [submitting.submit(lab.database, plan).run.name for plan in plans]
    return [
        Submitted(**vars(managing.set_going(lab, name)), notes=plan.notices)
        for name, plan in zip(names, plans, strict=True)
    ]
