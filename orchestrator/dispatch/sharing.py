"""The part of sharing that a worker decides: which of its jobs it gives up to idle workers.

Which jobs a worker gets is decided inside the database, by `ledger.hand_out`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from orchestrator.store.leases import Held, Job


def can_serve(serves: Sequence[str] | None, model: str) -> bool:
    return serves is None or model in serves


def spare_jobs(
    held: Mapping[Held, Job], unstarted: Sequence[Held], surplus: Mapping[bool, int]
) -> set[Held]:
    """Up to `surplus` jobs of each kind, from among those that would start last.

    A question's jobs go together or not at all, because they share its keys and values. An urgent
    job stays, as it will start here sooner than it could anywhere else.
    """
    questions: dict[tuple[bool, str], list[Held]] = {}
    for one in unstarted:
        if not held[one].urgent:
            questions.setdefault(_question(held[one]), []).append(one)
    sizes, left, spare = Counter(map(_question, held.values())), dict(surplus), set[Held]()
    for (of_server, question), jobs in reversed(questions.items()):
        if sizes[of_server, question] == len(jobs) <= left[of_server]:
            left[of_server] -= len(jobs)
            spare.update(jobs)
    return spare


def _question(job: Job) -> tuple[bool, str]:
    return job.settings.get("generator") == "server", job.question
