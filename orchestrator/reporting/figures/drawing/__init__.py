"""From a figure's record to a file, through matplotlib's object API."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure

from orchestrator.reporting.figures.drawing import flows, strategies, tokens, trade_off
from orchestrator.reporting.figures.drawing.look import SETTINGS, add_note
from orchestrator.reporting.figures.record import Record

_DRAWERS = {
    "accuracy": strategies.accuracy,
    "token-map": tokens.token_map,
    "flows": flows.overall,
    "layers": flows.by_layer,
    "heads": flows.by_head,
    "time": trade_off.against_time,
    "calibration": strategies.threshold_curve,
    "search": strategies.search_curve,
}
# Without dates, the same data gives the same bytes.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_LOCK = threading.Lock()  # matplotlib's settings are the whole process's


@contextmanager
def drawn(name: str, record: Record) -> Iterator[Figure]:
    """Render the figure inside the block, where matplotlib has this package's settings."""
    with _LOCK, style.context(["default", SETTINGS]):
        figure = Figure(layout="constrained")
        _DRAWERS[name](figure, record)
        add_note(figure, record.note)
        yield figure


def draw(name: str, record: Record, file_format: str) -> bytes:
    file = io.BytesIO()
    with drawn(name, record) as figure:
        figure.savefig(file, format=file_format, metadata=_METADATA.get(file_format))
    return file.getvalue()
