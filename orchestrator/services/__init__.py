"""One module for each thing that a user does. The command line, HTTP and Python all call these.

`services.asking` and the like are imported on first use, so a command pays only for what it runs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.services import (  # noqa: F401
        administering,
        asking,
        calibrating,
        comparing,
        following,
        health,
        listing,
        managing,
        own_prompts,
        own_tasks,
        planning,
        plotting,
        previewing,
        rationale_files,
        rescoring,
        scores,
        selecting,
        showing,
        submitting,
        user_tables,
    )
else:

    def __getattr__(name: str) -> Any:
        if find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
