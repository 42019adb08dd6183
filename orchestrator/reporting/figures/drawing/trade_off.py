"""Drawing accuracy against time.

Most strategies run every prompt, so in a scatter plot they would share one spot. Here each has a
row of its own, and the rows are in the order of their time. Nothing is drawn across a row but its
own interval, so no line crosses another and nothing is hidden, whatever the ties.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from orchestrator.reporting.figures.drawing import look, rows
from orchestrator.reporting.figures.record import Record
from orchestrator.selection.grid import Bools, Floats

# These choose with the gold labels of the questions that they are graded on.
_NOT_USABLE = ("oracle", "best-in-hindsight")
_LABEL_POINTS = 84  # of width
_MARGINS = 0.74  # inches, for the legend and the axes' labels
_SHADE = "0.89"
_LINEAR_UP_TO = 20  # the slowest strategy's time over the median time


def against_time(figure: Figure, record: Record) -> None:
    order = np.lexsort((-record["accuracy"].round(9), _rounded(record["seconds"])))
    record = Record({name: one[order] for name, one in record.columns.items()}, record.note)
    labels = rows.labels_of(record, _LABEL_POINTS)
    edges, places = rows.lay_out(labels)
    figure.set_size_inches(look.WIDTH, _MARGINS + edges[-1])
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    usable = ~np.isin(record["strategy"], _NOT_USABLE)
    best = unbeaten(record["seconds"], record["accuracy"], usable)

    _accuracies(left, record, places, best)
    _shade(left, edges, np.where(usable, 100 * record["accuracy"], -np.inf))
    _times(right, record["seconds"], places)
    left.set_yticks(places, labels)
    left.set_ylim(edges[-1], 0)
    for label, is_best in zip(left.get_yticklabels(), best, strict=True):
        label.set_fontweight("bold" if is_best else "normal")
    for axes in (left, right):
        axes.tick_params(axis="y", length=0, pad=3.5)
        axes.spines["left"].set_visible(False)
    _add_legend(figure)


def unbeaten(seconds: Floats, accuracy: Floats, usable: Bools) -> Bools:
    """A usable strategy beats another if it is as fast and as accurate, and not merely tied."""
    time, right = _rounded(seconds), accuracy.round(9)
    as_good = (time[:, None] <= time) & (right[:, None] >= right)  # [this one, that one]
    found: Bools = usable & ~(as_good & ~as_good.T)[usable].any(axis=0)
    return found


def _rounded(seconds: Floats) -> Floats:
    """The same jobs' times, added in another order, are the same time."""
    return np.array([float(f"{one:.6g}") for one in seconds])


def _accuracies(axes: Axes, record: Record, places: Floats, best: Bools) -> None:
    values = 100 * record["accuracy"]
    for row, name in enumerate(record["strategy"].tolist()):
        style = rows.style_of(name)
        ends = 100 * record["ci_low"][row], 100 * record["ci_high"][row]
        axes.plot(ends, [places[row]] * 2, color=style["color"], linewidth=0.7)
        axes.plot(
            values[row],
            places[row],
            markerfacecolor=style["color"] if best[row] else "white",
            markeredgewidth=0.6,
            clip_on=False,
            **style,
        )
    axes.set(xlabel=rows.ACCURACY, xlim=rows.within_percent(axes.get_xlim()))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=(1, 2, 2.5, 5, 10), integer=True))
    rows.write_beside(axes, places, [f"{value:.1f}" for value in values])


def _shade(axes: Axes, edges: Floats, values: Floats) -> None:
    """Up to the best accuracy so far. Its outline is the staircase of the trade-off."""
    start = axes.get_xlim()[0]
    reached = np.maximum(np.maximum.accumulate(values), start)
    axes.fill_betweenx(np.repeat(edges, 2)[1:-1], start, reached.repeat(2), color=_SHADE, lw=0)


def _times(axes: Axes, seconds: Floats, places: Floats) -> None:
    if seconds.max() <= _LINEAR_UP_TO * np.median(seconds):
        axes.barh(places, seconds, height=rows.HEIGHT / 2, color=look.GREY)
        axes.set(xlabel="Worker seconds\nper question", xlim=(0, seconds.max()))
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=(1, 2, 5, 10), min_n_ticks=2))
    else:  # A search can cost a thousand times a job. A bar would need a 0 to start from.
        axes.plot(seconds, places, "s", color=look.GREY, markersize=2.2, clip_on=False)
        low, high = np.floor(np.log10(seconds.min())), np.ceil(np.log10(seconds.max()))
        axes.set(xscale="log", xlabel="Worker seconds\nper question (log)")
        axes.set(xticks=(10**low, 10**high), xlim=(10**low, 10**high))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(look.number))
    texts = [f"{one:,.0f}" if one >= 100 else look.number(float(f"{one:.3g}")) for one in seconds]
    rows.write_beside(axes, places, texts)


def _add_legend(figure: Figure) -> None:
    def marker(face: str) -> Line2D:
        return Line2D([], [], color="black", linestyle="none", marker="o", mfc=face, mew=0.6)

    figure.legend(
        [marker("black"), Patch(color=_SHADE)],
        ["no faster one beats it", "best accuracy in this time"],
        loc="outside upper center",
        ncols=2,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1.2,
        borderpad=0,
    )
