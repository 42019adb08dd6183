"""What a reader must know of where a run's rationales and answers came from."""

from sqlalchemy import Connection

from orchestrator.answers import RECOGNISER_VERSION
from orchestrator.store import agreements, exports, rescoring
from orchestrator.store.runs import Run
from orchestrator.wording import counted


def older_recogniser(connection: Connection, run: Run) -> list[str]:
    """A notice, if the run needs one."""
    version = rescoring.oldest_recogniser(connection, run.id) or RECOGNISER_VERSION
    if version >= RECOGNISER_VERSION:
        return []
    remedy = "The run has no stored text, so they cannot be read again."
    if exports.has_text(connection, run):
        remedy = f"`iapctl rescore {run.name}` reads them again."
    return [
        f"Answers of run {run.name} were read by version {version} of the answer recogniser, and "
        f"this iapctl has version {RECOGNISER_VERSION}. {remedy}"
    ]


def written_elsewhere(connection: Connection, run: Run) -> list[str]:
    """A notice for each server that wrote some of the run, and one for a file."""
    notices = []
    for one in agreements.sources_of(connection, run.id):
        source = f"A generation server ({one.server}) wrote" if one.server else "A file supplied"
        copy = " with a quantised or slightly changed copy of the model" if one.quantised else ""
        notices.append(
            f"{source} {counted(one.jobs, 'job')} of run {run.name}{copy}. Of their tokens, "
            f"{one.likeliest:.0%} are the likeliest under the run's model. The shortfall, which "
            "is the mean log-probability that they lose against the likeliest tokens, is "
            f"{one.shortfall:.3f}. Their times do not include generation."
        )
    return notices
