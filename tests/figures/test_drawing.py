import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.image import imread

from orchestrator.reporting.figures import Source, figure_kind, render
from orchestrator.reporting.figures.drawing import look
from orchestrator.reporting.figures.tokens import mapped_jobs
from orchestrator.store.token_maps import StoredMap, store_map


def test_threads_draw_the_same_bytes_and_leave_matplotlibs_settings_alone(filled):
    before = dict(matplotlib.rcParams)
    with ThreadPoolExecutor(3) as pool:
        files = set(pool.map(lambda _: render(filled, "gen", "flows", "pdf"), range(3)))
    (file,) = files
    assert b"/Type3" not in file
    assert dict(matplotlib.rcParams) == before


def test_a_figure_is_one_column_wide_and_nothing_runs_off_it(filled):
    pixels = imread(io.BytesIO(render(filled, "gen", "time", "png")))
    assert abs(pixels.shape[1] - 3.3 * 300) <= 1
    assert (pixels[:, [0, -1]] == 1).all() and (pixels[[0, -1]] == 1).all()


def test_hostile_tokens_stay_text(site, monkeypatch):
    site.submit("--limit", 1, "--name", "one")
    site.work_off()
    source = Source(site.database, "one")
    source.jobs = [mapped_jobs(source)[0].job_id]
    pieces = ["$\\nope{$", "<script>", "\x1b[2J", "猫", "", "\n", "=cmd"] * 2 + ["x"] * 4
    with site.database.transaction() as connection:
        store_map(connection, StoredMap(source.jobs[0], pieces, np.tri(18, dtype=np.float32)))
    monkeypatch.setitem(look.SETTINGS, "svg.fonttype", "none")  # text, and not outlines
    kind = figure_kind("token-map")
    with warnings.catch_warnings(action="error", category=UserWarning):
        svg = kind.file(kind.record(source, False), "svg")
    labels = set(ElementTree.fromstring(svg).itertext())
    assert labels >= {"$\\nope{$", "<script>", "\\x1b[2J", "\\u732b", "\\n", "=cmd"}
    assert "␣" not in labels  # The second token of a character is no space.
    assert b",'=cmd," in kind.record(source, False).csv()


def test_numbers_need_no_math_text():
    values = (0, 0.5, 1e-5, 2.5e-12, 3e4)
    assert [look.number(one) for one in values] == ["0", "0.5", "10⁻⁵", "2.5·10⁻¹²", "3·10⁴"]
