"""The figures on strategies, checked as they are drawn."""

import warnings
from contextlib import contextmanager
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from orchestrator.reporting.figures import Record
from orchestrator.reporting.figures.drawing import drawn, rows

LONG = "iap-mv:a-score-with-a-very-long-name-version-"
NAMES = [
    *(f"prompt-{number}" for number in range(1, 10)),
    *("best-prompt", "best-in-hindsight", "vote", "weighted-vote", "early-vote"),
    *("self-consistency", "iap-mv", "iap-ss", "iap-mv-tuned", "iap-mv:log-odds-sums"),
    *("iap-ss:log-odds-sums", f"{LONG}1", f"{LONG}2", "learned-mv", "learned-ss", "W" * 40),
    *("$\\mine{$", "猫", "oracle", "opro", "self-discover"),
]


def record_of(names, accuracy, seconds, **more):
    accuracy, seconds, _ = np.broadcast_arrays(accuracy, seconds, np.zeros(len(names)))
    columns = {"strategy": names, "accuracy": accuracy, "seconds": seconds, **more}
    columns |= {"ci_low": np.maximum(accuracy - 0.1, 0), "ci_high": np.minimum(accuracy + 0.1, 1)}
    return Record({name: np.array(one) for name, one in columns.items()}, "95% intervals.")


def crowded():
    accuracy = np.random.default_rng(0).choice([0.0, 0.2, 0.3, 0.35, 1.0], len(NAMES))
    seconds = [*[1.0] * 11, *[9.0] * 17, 9000.0, 1200.0]
    return record_of(NAMES, accuracy, seconds, found_nothing=[name == "opro" for name in NAMES])


@contextmanager
def rendered(name, record):
    with warnings.catch_warnings(action="error"), drawn(name, record) as figure:
        figure.set_dpi(300)
        FigureCanvasAgg(figure).draw()
        yield figure


def texts_of(figure):
    found = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in (each for main in figure.axes for each in (main, *main.child_axes)):
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_majorticklocs(), axis.get_major_ticks(), strict=False)
            found.append(axis.label)
            found += (t for at, one in ticks if low <= at <= high for t in (one.label1, one.label2))
    return [text for text in found if text.get_visible() and text.get_text()]


def marks_of(figure):
    """The box of each marker, and the box of each line."""
    markers, lines = [], []
    for line in (line for axes in figure.axes for line in axes.lines):
        points = line.get_transform().transform(line.get_xydata())
        if line.get_marker() == "None":
            lines.append(Bbox([points.min(axis=0), points.max(axis=0)]).padded(1.5))
        else:
            reach = line.get_markersize() * figure.dpi / 72 / 2 + 1
            markers += (Bbox([point, point]).padded(reach) for point in points)
    return markers, lines


def labels_of(figure):
    return [label.get_text().replace("\n", "") for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    "record",
    [
        crowded(),
        record_of(NAMES, 0.3, 9.0),
        record_of(NAMES, np.linspace(0, 1, 30), np.linspace(0.001, 1234, 30)),
        record_of(["iap-ss"], 1.0, 0.004),
    ],
    ids=["crowded", "all tied", "spread", "alone"],
)
def test_nothing_hides_or_crosses_anything_in_accuracy_against_time(record):
    with rendered("time", record) as figure:
        texts = [(text.get_text(), text.get_window_extent()) for text in texts_of(figure)]
        markers, lines = marks_of(figure)
        assert len(lines) == len(set(labels_of(figure))) == len(record) <= len(markers)
        assert len(texts) > 3 * len(record)
        for (one, box), (other, its) in combinations([*texts, *enumerate(markers)], 2):
            assert not box.overlaps(its), (one, other)
        assert not any(one.overlaps(other) for one, other in combinations(lines, 2))
        assert not any(line.overlaps(box) for line in lines for _, box in texts)
        assert all(line.count_overlaps(markers) == 1 for line in lines)  # its own
        assert figure.get_figwidth() == 3.3
        for text, box in texts:
            assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1), text


def test_rows_go_from_fast_to_slow_and_mark_those_that_no_faster_one_beats():
    found = {
        "oracle": (0.9, 0.5),  # It needs the gold labels, so it beats nothing.
        "slow-and-worse": (0.4, 900),
        "iap-mv": (0.3, 9),
        "vote": (0.5, 9),
        "weighted-vote": (0.5, 9 + 1e-12),
        "prompt-1": (0.2, 1),
    }
    with rendered("time", record_of(list(found), *zip(*found.values(), strict=True))) as figure:
        labels = figure.axes[0].get_yticklabels()
        bold = [label.get_text() for label in labels if label.get_fontweight() == "bold"]
        assert bold == ["prompt-1", "vote", "weighted-vote"]
        assert labels_of(figure) == ["oracle (ceiling)", *bold, "iap-mv", "slow-and-worse"]
        faces = [one.get_mfc() for one in figure.axes[0].lines if one.get_marker() != "None"]
        assert [face != "white" for face in faces] == [False, True, True, True, False, False]


@pytest.mark.parametrize("name", ["accuracy", "time"])
def test_labels_are_whole_and_say_when_a_search_found_nothing(name):
    with rendered(name, crowded()) as figure:
        wanted = {f"{LONG}1", f"{LONG}2", "opro (found nothing)", "self-discover", "$\\mine{$"}
        assert wanted <= set(labels_of(figure))
        boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, [(10, "best-prompt")]),
        ({"control": [False, True]}, [(25, "best-in-hindsight")]),
        ({"control": [False, False]}, []),
    ],
)
def test_the_dotted_line_is_at_the_control(more, expected):
    record = record_of(["best-prompt", "best-in-hindsight"], [0.1, 0.25], 1.0, **more)
    with rendered("accuracy", record) as figure:
        axes = figure.axes[0]
        places = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]
        names = [text.get_text() for text in axes.get_legend().get_texts()] if places else []
        assert list(zip(places, names, strict=True)) == expected


def test_families_differ_in_their_markers_and_not_only_in_colour():
    names = ("iap-mv", "iap-mv:own", "early-vote", "learned-mv", "self-discover", "opro", "mine")
    assert len({rows.style_of(name)["marker"] for name in (*names, "best-prompt")}) == 8
    for control in ("self-consistency", "best-in-hindsight", "vote"):
        assert rows.style_of(control) == rows.style_of("best-prompt")


@pytest.mark.parametrize(
    ("thresholds", "fitted", "scale", "said"),
    [
        ([0, 1e-5, 1e-3], 0, "log", "any score passes"),
        ([-np.inf, -2, 0, 3], 0, "linear", "any score passes"),
        ([-np.inf, -2, 0, 3], 2, "linear", "0"),
        ([-np.inf, 0.2, 0.9], 1, "linear", "0.2"),
        ([-3, -1], 1, "linear", "-1"),
        ([-np.inf, 0], 1, "linear", "0"),
        ([-np.inf], 0, "linear", "any score passes"),
    ],
)
def test_every_threshold_has_its_own_place_on_the_curve(thresholds, fitted, scale, said):
    count = len(thresholds)
    more = {"fitted": np.arange(count) == fitted, "prompts": np.arange(count) + 1.0}
    record = record_of(["iap-ss"] * count, 0.4, 1.0, threshold=thresholds, **more)
    with rendered("calibration", record) as figure:
        axes = figure.axes[1]
        places, (low, high) = axes.lines[0].get_xdata(), axes.get_xlim()
        assert axes.get_xscale() == scale
        assert (np.diff([low, *places, high]) > 0).all()
        assert figure.legends[0].get_texts()[0].get_text() == f"fitted threshold: {said}"
        ticks = [label.get_text() for label in axes.get_xticklabels()]
        assert ("any" in ticks) == (thresholds[0] == -np.inf)
