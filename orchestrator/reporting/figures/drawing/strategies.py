"""Drawing strategies: their accuracy, IAP-ss's threshold and OPRO's search."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.reporting.figures.drawing import look, rows
from orchestrator.reporting.figures.drawing.rows import ACCURACY, within_percent
from orchestrator.reporting.figures.record import Record
from orchestrator.selection.grid import Floats

_LABEL_POINTS = 100  # of width
_GAP = 0.15  # between an infinite threshold and the finite ones, as a share of their range


def accuracy(figure: Figure, record: Record) -> None:
    labels = rows.labels_of(record, _LABEL_POINTS)
    edges, places = rows.lay_out(labels)
    figure.set_size_inches(look.WIDTH, 0.6 + max(edges[-1], 4 * rows.HEIGHT))
    axes = figure.subplots()
    names, values = record["strategy"].tolist(), 100 * record["accuracy"]
    reaches = look.reaches(record, "accuracy", 100)
    for row, name in enumerate(names):
        style = rows.style_of(name)
        axes.errorbar(values[row], places[row], xerr=reaches[:, [row]], clip_on=False, **style)
    controls = record.columns.get("control", record["strategy"] == "best-prompt")
    for row in np.flatnonzero(controls)[:1].tolist():
        line = axes.axvline(values[row], color=look.VERMILION, linewidth=0.6, linestyle=":")
        axes.legend(
            [line], [labels[row]], loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0
        )
    axes.set_yticks(places, labels)
    axes.set(xlabel=ACCURACY, ylabel="Strategy", ylim=(edges[-1], 0))
    axes.set_xlim(within_percent(axes.get_xlim()))
    axes.grid(axis="x")
    rows.write_beside(axes, places, [f"{value:.1f}" for value in values])


def threshold_curve(figure: Figure, record: Record) -> None:
    """The threshold that any score passes is 0 for flows, and -inf for any other score."""
    figure.set_size_inches(look.WIDTH, 2.9)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    thresholds = record["threshold"]
    is_linear = bool((thresholds < 0).any())
    places = _linear_places(thresholds) if is_linear else _log_places(thresholds)
    band = 100 * record["ci_low"], 100 * record["ci_high"]
    top.fill_between(places, *band, color=look.BLUE, alpha=0.18, linewidth=0)
    top.plot(places, 100 * record["accuracy"], color=look.BLUE, marker=".")
    bottom.plot(places, record["prompts"], color=look.BLUE, marker=".")
    fitted = record["fitted"].argmax()
    any_passes = thresholds[fitted] == (-np.inf if is_linear else 0)
    value = "any score passes" if any_passes else look.number(thresholds[fitted])
    for axes in (top, bottom):
        line = axes.axvline(places[fitted], color=look.VERMILION, linestyle="--")
        axes.grid(axis="y")
    figure.legend([line], [f"fitted threshold: {value}"], loc="outside upper center")
    top.set(ylabel=ACCURACY, ylim=within_percent(top.get_ylim()))
    bottom.set(xlabel="IAP-ss threshold on the score", ylabel="Prompts tried")
    bottom.set_ylim(bottom=0)
    bottom.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    if is_linear:
        _linear_ticks(bottom, thresholds, places)
    else:
        bottom.set_xscale("log")
        look.log_ticks(bottom.xaxis)


def _log_places(thresholds: Floats) -> Floats:
    """A log axis has no 0, so "any score passes" stands at the left edge."""
    positive = thresholds[thresholds > 0]
    return np.where(thresholds > 0, thresholds, positive.min() / 2 if len(positive) else 1)


def _linear_places(thresholds: Floats) -> Floats:
    """No axis has -inf, so it stands a little to the left of the lowest finite threshold."""
    finite = thresholds[np.isfinite(thresholds)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    return np.maximum(thresholds, low - _GAP * (high - low or abs(low) or 1))


def _linear_ticks(axes: Axes, thresholds: Floats, places: Floats) -> None:
    """Numbers stay within the finite thresholds, so that -inf is not read as one of them."""
    finite = np.unique(thresholds[np.isfinite(thresholds)])
    ticks = finite.tolist()
    if len(finite) > 1:
        spaced = MaxNLocator(5).tick_values(finite[0], finite[-1])
        ticks = [float(one) for one in spaced if finite[0] <= one <= finite[-1]]
    labels = [look.number(one) for one in ticks]
    if len(set(labels)) < len(labels):  # They differ only in their later digits.
        ticks = [ticks[0], ticks[-1]]
        labels = [f"{one:.12g}" for one in ticks]
    edge = places[np.isneginf(thresholds)][:1].tolist()
    axes.set_xticks([*edge, *ticks], ["any"] * len(edge) + labels)


def search_curve(figure: Figure, record: Record) -> None:
    figure.set_size_inches(look.WIDTH, 2.3)
    axes = figure.subplots()
    steps = record["step"]
    axes.plot(steps, 100 * record["accuracy"], ".", color=look.GREY, alpha=0.5, label="a prompt")
    ends = np.append(steps[1:] != steps[:-1], True)  # each step's last row
    best = 100 * record["best"][ends]
    axes.step(steps[ends], best, where="post", color=look.PURPLE, label="the best so far")
    figure.legend(loc="outside upper center", ncols=2)
    axes.set(xlabel="Step", ylabel="Training accuracy (%)", ylim=within_percent(axes.get_ylim()))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
