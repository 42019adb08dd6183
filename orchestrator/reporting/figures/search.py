"""The data of the figure on OPRO's search."""

from itertools import accumulate

from orchestrator.baselines.stages import SCORE
from orchestrator.errors import IapError
from orchestrator.reporting.figures.record import Record
from orchestrator.reporting.figures.source import Source
from orchestrator.store import baselines


def curve(source: Source, log_odds: bool = False) -> Record:
    """A row for each scored prompt."""
    with source.database.snapshot() as connection:
        log = baselines.read_log(connection, source.baseline) if source.baseline else []
    spent = accumulate(one.seconds for one in log)
    scored = [(one, seconds) for one, seconds in zip(log, spent, strict=True) if one.stage == SCORE]
    if not scored:
        raise IapError(f"Run {source.run.name!r} scored no prompts. Draw a run of `baseline opro`.")
    shares = [one.accuracy for one, _ in scored]
    rows = (
        {"step": one.step, "accuracy": share, "best": best, "seconds": seconds}
        | {"prompt": one.text or ""}
        for (one, seconds), share, best in zip(scored, shares, accumulate(shares, max), strict=True)
    )
    note = (
        f"Accuracy on the {scored[0][0].jobs:,} training questions. The best value is "
        "optimistic, so quote the report's accuracy instead."
    )
    return Record.of_rows(rows, note)
