"""The data of the paper's Figures 3 to 5: flows overall, by layer and by head."""

from typing import Any

import numpy as np

from orchestrator.errors import IapError
from orchestrator.reporting.figures.means import LEAST_QUESTIONS, Band, paired_ratio
from orchestrator.reporting.figures.record import Record
from orchestrator.reporting.figures.source import ALL, RIGHT, WRONG, Level, Source
from orchestrator.selection.scoring import FLOW_NAMES
from orchestrator.store.grids import require_heads

_INTERVALS = "95% intervals, clustered by question."


def overall(source: Source, log_odds: bool) -> Record:
    _require_contrast(source)
    blocks = _contrast(source, "job", log_odds)
    grid, groups = source.stored.grid, source.groups
    with np.errstate(all="ignore"):
        flows = grid.flows / grid.doubt()[..., None] if log_odds else grid.flows
    for index, name in enumerate(FLOW_NAMES):
        paired = paired_ratio(flows[..., index], groups[:, RIGHT], groups[:, WRONG], grid.questions)
        blocks.append(_block({"flow": name}, "paired-ratio", paired, log_odds))
    return Record.of_blocks(blocks, _note(source, _INTERVALS))


def by_layer(source: Source, log_odds: bool) -> Record:
    _require_contrast(source)
    return Record.of_blocks(_contrast(source, "layer", log_odds), _note(source, _INTERVALS))


def by_head(source: Source, log_odds: bool) -> Record:
    """Right against wrong too, where the run has both."""
    with source.database.snapshot() as connection:
        require_heads(connection, source.run, "The figure `layers` shows those means.")
    mean = source.means("head", log_odds).mean(ALL)
    blocks = [_block(_places(source, "head"), "all", mean, log_odds)]
    note = f"Jobs: {mean.jobs:,}. Questions: {mean.questions:,}. Grey: no flow."
    if _obstacle(source) is None:
        blocks += _contrast(source, "head", log_odds)
        right, wrong = source.groups.sum(axis=(0, 2))[[RIGHT, WRONG]]
        note += (
            f" Ratios: {right:,} right over {wrong:,} wrong. A dot marks a head whose 95% interval "
            "(clustered by question) excludes 1; about 1 in 20 would by chance."
        )
    return Record.of_blocks(blocks, _note(source, note))


def _contrast(source: Source, level: Level, log_odds: bool) -> list[dict[str, Any]]:
    means, places = source.means(level, log_odds), _places(source, level)
    return [
        _block(places, "right", means.mean(RIGHT), log_odds),
        _block(places, "wrong", means.mean(WRONG), log_odds),
        _block(places, "ratio", means.ratio(RIGHT, WRONG), log_odds),
    ]


def _places(source: Source, level: Level) -> dict[str, Any]:
    """What each of the flattened quantities is."""
    axes = {"job": (), "layer": ("layer",), "head": ("layer", "head")}[level]
    *indices, flow = np.indices((*source.shape[: len(axes)], 3)).reshape(len(axes) + 1, -1)
    return {"flow": np.array(FLOW_NAMES)[flow], **dict(zip(axes, indices, strict=True))}


def _block(places: dict[str, Any], name: str, found: Band, log_odds: bool) -> dict[str, Any]:
    return {"loss": loss_name(log_odds), **places, "statistic": name, **found._asdict()}


def loss_name(log_odds: bool) -> str:
    return "log-odds" if log_odds else "cross-entropy"


def _note(source: Source, note: str) -> str:
    complete, wanted = int(source.complete.sum()), source.run.instances
    unfinished = f" Unfinished run: {complete:,} of {wanted:,} questions."
    return note + (unfinished if complete < wanted else "")


def _require_contrast(source: Source) -> None:
    if obstacle := _obstacle(source):
        raise IapError(obstacle)


def _obstacle(source: Source) -> str | None:
    name, groups = source.run.name, source.groups
    if not source.stored.labelled.any():
        return (
            f"Run {name!r} has no gold labels, so no answer is right or wrong. "
            "Draw a run of a task with labels."
        )
    for group, word in ((RIGHT, "right"), (WRONG, "wrong")):
        questions = len(np.unique(source.stored.grid.questions[groups[:, group].any(axis=1)]))
        if questions < LEAST_QUESTIONS:
            return (
                f"Run {name!r} has a {word} answer to {questions or 'none'} of its questions, and "
                f"comparing right with wrong needs {LEAST_QUESTIONS}. Submit more questions."
            )
    return None
