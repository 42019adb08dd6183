"""Making a search's best prompts the lab's own, so that IAP can choose among them."""

from orchestrator.baselines.opro import Opro, ranked
from orchestrator.errors import IapError
from orchestrator.prompts.choosing import Prompt
from orchestrator.services.baseline.searching import read_search
from orchestrator.services.own_prompts import add_prompts
from orchestrator.store.database import Database


def adopt(database: Database, name: str, top: int, group: str) -> list[tuple[Prompt, float]]:
    """The best prompts so far, each with its training accuracy."""
    baseline, log = read_search(database, name, inputs=False)
    best = ranked(log)[:top]
    if baseline.method != Opro.name:
        raise IapError(
            f"Baseline {name!r} is {baseline.method}, which ranks no prompts. Name an OPRO one."
        )
    if not best:
        raise IapError(
            f"Baseline {name!r} has scored no prompt yet. `iapctl baseline show {name}` shows how "
            "far its search is."
        )
    if any(one.text is None for one in best):
        raise IapError(f"Baseline {name!r} was imported without text. Ask for a full export.")
    added = add_prompts(database, [str(one.text) for one in best], group)
    return [(prompt, one.accuracy) for (prompt, _), one in zip(added, best, strict=True)]
