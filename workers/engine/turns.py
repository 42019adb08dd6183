"""Which rows an engine works on next: urgent ones first, and then whole questions in order."""

from collections.abc import Sequence

from workers.engine.measures.packing import passes_of
from workers.engine.ranks import by_rank
from workers.engine.rows import Row, Rows

_SHORT = 512  # tokens up to which urgent jobs share their steps, however their lengths differ
_PATIENCE = 48  # steps without a saliency pass, after which any answered jobs get one


def in_turn(rows: Rows) -> tuple[list[Row], list[Row]]:
    """The decoding and the answered rows that may be worked on now.

    While a job is urgent, these are only the urgent rows that are not far longer than the first.
    """
    first = min(rows.decoding[:1] + rows.answered[:1], key=by_rank, default=None)
    if not first or first.rank.ordinary:
        return rows.decoding, rows.answered
    longest = max(_SHORT, 2 * first.rank.tokens)

    def alike(some: list[Row]) -> list[Row]:
        return [row for row in some if not row.rank.ordinary and row.rank.tokens <= longest]

    return alike(rows.decoding), alike(rows.answered)


class Packer:
    """Measures a question's jobs once all are answered, since a report needs whole questions.

    Measuring its short rationales earlier would only delay the long ones of earlier questions.
    """

    def __init__(self, rows: int) -> None:
        # A worker holds two batches' worth of jobs, and some must be left to refill the batch.
        self._most_answered = rows * 3 // 4
        self._steps_waited = 0

    def next_pack(self, decoding: list[Row], answered: list[Row], tokens: int) -> list[Row]:
        """The rows to measure in this step, if any. They have at most `tokens`, or are one row."""
        self._steps_waited = self._steps_waited + 1 if answered else 0
        unfinished = {row.prefix for row in decoding}
        completing = [row for row in answered if row.prefix not in unfinished]
        if completing and (not completing[0].rank.ordinary or 2 * _length(completing) >= tokens):
            candidates = completing
        elif answered and (
            not decoding
            or self._steps_waited > _PATIENCE
            or (len(answered) > self._most_answered and _length(answered) >= tokens)
        ):
            candidates = completing + [row for row in answered if row.prefix in unfinished]
        else:
            return []
        self._steps_waited = 0
        return _fill(candidates, tokens)


def _length(rows: Sequence[Row]) -> int:
    return sum(row.suffix_length for row in rows)


def _fill(candidates: Sequence[Row], tokens: int) -> list[Row]:
    """All of a pack's jobs need the same backward passes, so none pays for another's."""
    first, *others = candidates
    pack, room = [first], tokens - first.suffix_length
    for row in others:
        if row.suffix_length <= room and passes_of(row.job) == passes_of(first.job):
            pack.append(row)
            room -= row.suffix_length
    return sorted(pack, key=lambda row: row.suffix_length)
