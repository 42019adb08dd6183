"""A row for each strategy: its marker, its label, and the height that the label needs."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from orchestrator.reporting.figures.drawing import look
from orchestrator.reporting.figures.record import Record
from orchestrator.selection.grid import Floats

ACCURACY = "Accuracy (%)"
HEIGHT = 0.135  # inches, of a row whose label has one line
_LINE = 0.115  # inches, for each further line
# The first pattern that matches a strategy's whole name gives its style.
_STYLES: dict[str, dict[str, Any]] = {
    r"prompt-\d.*": {"color": look.GREY, "marker": "o", "markersize": 2.6},
    r"iap-.*:.*": {"color": look.BLUE, "marker": "p", "markersize": 4.2},
    r"iap-.*": {"color": look.BLUE, "marker": "o"},
    r"learned-.*": {"color": look.GREEN, "marker": "D", "markersize": 3.1},
    r"weighted-vote|early-vote": {"color": look.ORANGE, "marker": "P", "markersize": 4.4},
    r"opro": {"color": look.PURPLE, "marker": "^"},
    r"self-discover": {"color": look.PURPLE, "marker": "v"},
    r"oracle": {"color": "black", "marker": "*", "markersize": 5},
    r"best-prompt|best-in-hindsight|random|vote|self-consistency|confidence": {
        "color": look.VERMILION,
        "marker": "s",
    },
}
_OWN = {"color": "black", "marker": "X", "markersize": 4.4}


def style_of(name: str) -> dict[str, Any]:
    return next((one for form, one in _STYLES.items() if re.fullmatch(form, name)), _OWN)


def labels_of(record: Record, points: float) -> list[str]:
    """A name that is wider than `points` is wrapped and never cut, so no two look alike."""
    empty = record.columns.get("found_nothing", np.zeros(len(record), dtype=bool))
    labels = []
    for name, found_nothing in zip(record["strategy"].tolist(), empty.tolist(), strict=True):
        pieces = re.findall(r"[^-:_ ]+[-:_ ]?|.", look.shown(name))
        pieces += [" (ceiling)"] * (name == "oracle") + [" (found nothing)"] * bool(found_nothing)
        labels.append(_wrapped(pieces, points))
    return labels


def _wrapped(pieces: Sequence[str], points: float) -> str:
    font = FontProperties(size=look.SETTINGS["ytick.labelsize"], weight="bold")

    def fits(text: str) -> bool:
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] <= points

    lines = [""]
    for piece in pieces:
        for part in [piece] if fits(piece) else piece:
            if fits(lines[-1] + part):
                lines[-1] += part
            else:
                lines.append(part)
    return "\n".join(lines)


def lay_out(labels: Sequence[str]) -> tuple[Floats, Floats]:
    """The rows' edges [rows + 1] and their middles [rows], in inches from the top."""
    edges = np.cumsum([0, *(HEIGHT + _LINE * label.count("\n") for label in labels)])
    return edges, (edges[:-1] + edges[1:]) / 2


def write_beside(axes: Axes, places: Floats, texts: Sequence[str]) -> None:
    """A column of text to the right of the axes, where no marker can reach it."""
    column = axes.secondary_yaxis("right")
    column.set_yticks(places, texts)
    column.tick_params(length=0, pad=3.5)
    column.spines["right"].set_visible(False)


def within_percent(limits: tuple[float, float]) -> tuple[float, float]:
    return max(limits[0], -2), min(limits[1], 102)
