"""What the drawings share: one column's width, type sizes, colours, and safe labels."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from orchestrator.reporting.figures.record import Record
from orchestrator.selection.grid import Floats

WIDTH = 3.3  # inches
SMALL = 6  # points; nothing is smaller
# From Okabe and Ito's palette. Whatever colour tells apart differs in marker or dash too.
BLUE, VERMILION, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#666666"
PURPLE, ORANGE = "#CC79A7", "#E69F00"
AMOUNTS = colormaps["viridis"].with_extremes(bad="0.85")
RATIOS = colormaps["RdBu"].with_extremes(bad="0.7")
SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a $ is a dollar
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    **{f"{axis}tick.labelsize": 6.5 for axis in "xy"},
    **{f"{axis}tick.major.{name}": 2 for axis in "xy" for name in ("size", "pad")},
    **{f"{axis}tick.minor.size": 1 for axis in "xy"},
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.hashsalt": "iapctl",
}
_NOTE_LETTERS = 68
_NOTE_LINE = 0.105  # inches
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def shown(text: str, most: int = 1000) -> str:
    """Text on one line, with an escape for each character that the font cannot show."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    visible = "".join(
        letter if letter.isprintable() and font.get_char_index(ord(letter)) else ascii(letter)[1:-1]
        for letter in text[: most + 1]
    )
    return visible if len(visible) <= most else visible[: most - 1] + "…"


def add_note(figure: Figure, note: str) -> None:
    """Under the drawing, which keeps its size."""
    lines = textwrap.wrap(shown(note), _NOTE_LETTERS)
    room = _NOTE_LINE * len(lines) + 0.06
    height = figure.get_figheight() + room
    figure.set_size_inches(WIDTH, height)
    figure.set_layout_engine("constrained", rect=(0, room / height, 1, 1 - room / height))
    figure.text(0.012, 0.03 / height, "\n".join(lines), size=SMALL, color="0.25", va="bottom")


def number(value: float, _position: object = None) -> str:
    """As 0.5 or 2·10⁻⁵, since matplotlib's own powers need its math text."""
    if value == 0 or 0.01 <= abs(value) < 10_000:
        return f"{value:.4g}"
    digits, power = f"{value:.2e}".split("e")
    return f"{float(digits):g}·10{str(int(power)).translate(_RAISED)}".removeprefix("1·")


def log_ticks(axis: Axis, most: int = 5) -> None:
    """Call once the axis has its limits."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    steps = (1.0,) if decades > 2 else (1.0, 3.0) if decades > 1.3 else (1.0, 2.0, 5.0)
    axis.set_major_locator(LogLocator(subs=steps, numticks=most))
    axis.set_major_formatter(FuncFormatter(number))
    axis.set_minor_formatter(NullFormatter())


def log_colours(values: Floats) -> LogNorm:
    """The faintest fiftieth is clipped, or it would take up most of the scale."""
    positive = values[values > 0]
    if not len(positive):
        return LogNorm(0.1, 1)
    return LogNorm(min(np.quantile(positive, 0.02), positive.max() / 10), positive.max())


def reaches(record: Record, column: str, scale: float = 1.0) -> Floats:
    """[2, rows]: how far the intervals go down and up, as `errorbar` takes them."""
    value = record[column]
    return scale * np.abs([value - record["ci_low"], record["ci_high"] - value])
