"""Drawing token maps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from orchestrator.reporting.figures.drawing import look
from orchestrator.reporting.figures.record import Record

_SPANS = ("question", "prompt", "rationale")
_BLOCKS = (("prompt", "question"), ("rationale", "question"), ("rationale", "prompt"))
_NAMED = 14  # tokens
_NAMES_ACROSS = 26  # that would fit side by side


def token_map(figure: Figure, record: Record) -> None:
    jobs = [record.where(job_id=job_id) for job_id in record.distinct("job_id")]
    figure.set_size_inches(look.WIDTH, 0.45 + 2.15 * len(jobs))
    panels = figure.subplots(len(jobs), squeeze=False)[:, 0]
    norm = look.log_colours(record["saliency"][record["key_span"] != "template"])
    for axes, job in zip(panels, jobs, strict=True):
        image = _panel(axes, job, norm)
    label = f"Saliency of the {record['loss'][0]}"
    bar = figure.colorbar(
        image, ax=panels, location="bottom", aspect=30, pad=0.02, label=label, extend="min"
    )
    look.log_ticks(bar.ax.xaxis)


def _panel(axes: Axes, job: Record, norm: LogNorm) -> AxesImage:
    top, end = job["query"].min(), job["query"].max() + 1
    last = job.where(query=end - 1)  # it has every token as a key
    spans = {name: last["key"][last["key_span"] == name] for name in _SPANS}
    spans = {name: places for name, places in spans.items() if len(places)}
    left = min((places[0] for places in spans.values()), default=0)
    saliency = np.full((end - top, end), np.nan)
    saliency[job["query"] - top, job["key"]] = np.maximum(job["saliency"], norm.vmin or 0)
    image = axes.imshow(
        saliency[:, left:],
        cmap=look.AMOUNTS.with_extremes(bad="white"),
        norm=norm,
        aspect="auto",
        interpolation="nearest",
        extent=(left - 0.5, end - 0.5, end - 0.5, top - 0.5),
    )
    for rows, columns in _BLOCKS:
        if rows in spans and columns in spans:
            corner = spans[columns][0] - 0.5, spans[rows][0] - 0.5
            size = len(spans[columns]), len(spans[rows])
            axes.add_patch(Rectangle(corner, *size, fill=False, color="white", linewidth=0.7))
    middles = {name: float(places.mean()) for name, places in spans.items()}
    axes.set_xticks(list(middles.values()), list(middles))
    _keep_apart(axes, list(middles.values()), end - left)
    middles.pop("question", None)
    axes.set_yticks(list(middles.values()), list(middles))
    axes.set(xlabel=f"From token ({end - left:,} in all)", ylabel="To token")
    outcome, answer = job["outcome"][0].capitalize(), look.shown(job["answer"][0], 12)
    title = f"{outcome}: prompt {job['prompt_id'][0]} answers {answer}"
    axes.set_title(f"{title} (job {job['job_id'][0]})", loc="right", weight="bold")

    # A character of several tokens has its text in the first, which is named for all of them.
    firsts = np.maximum.accumulate(np.where(last["key_token"] != "", last["key"], 0))
    drawn_on = np.bincount(firsts, np.nansum(saliency, axis=0), end)
    named: list[int] = []
    for key in left + np.argsort(-drawn_on[left:], kind="stable"):
        apart = all(abs(key - other) >= (end - left) / _NAMES_ACROSS for other in named)
        if apart and firsts[key] == key and len(named) < _NAMED:
            named.append(key)
    texts = [look.shown(last["key_token"][key].strip(" ") or "␣", 10) for key in named]
    above = axes.secondary_xaxis("top")
    above.set_xticks(named, texts, rotation=90, size=look.SMALL)
    return image


def _keep_apart(axes: Axes, middles: list[float], tokens: int) -> None:
    """A short span's name would run into its neighbour's, so the middle one moves down a line."""
    if len(middles) == len(_SPANS) and np.diff(middles).min() < tokens / 5:
        axes.set_xticks(middles, ["question", "\nprompt", "rationale"])
