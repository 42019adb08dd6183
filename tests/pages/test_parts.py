import itertools

import numpy as np
import pytest

from orchestrator.reporting.figures import Record, figure_kind
from orchestrator.selector.pages import shading
from orchestrator.selector.pages.memory import Memory
from orchestrator.selector.pages.snapshots import Shelf, Snapshot
from orchestrator.store.browsing import Anatomy
from orchestrator.store.token_maps import StoredMap


def test_shades_are_logarithmic_and_survive_nothing_to_shade():
    assert shading.shades([1e-30, 1e-31, 1e-32, 1e-40, 0, np.nan]).tolist()[::2] == [9, 0, 0]
    assert shading.shades([1, 100 ** (-1 / 3)]).tolist() == [9, 6]
    assert shading.shades([0, np.nan]).tolist() == [0, 0]
    assert shading.shades([]).tolist() == []


def test_the_tokens_of_a_passage_average_to_its_flow():
    saliency = np.tril(np.random.default_rng(0).random((10, 10), dtype=np.float32))
    q, p, r = slice(1, 4), slice(5, 7), slice(7, 10)
    found = shading.by_token(StoredMap(1, "abcdefghij", saliency), Anatomy(q, p, r, 0.5, None), 0.5)
    for pieces, text, block in (
        (found.question, "bcd", saliency[r, q]),
        (found.prompt, "fg", saliency[p, q]),
        (found.rationale, "hij", saliency[r, p]),
    ):
        assert "".join(one.text for one in pieces) == text
        assert np.mean([one.value for one in pieces]) == pytest.approx(block.mean() / 2)


def test_the_shelf_drops_the_least_recently_used_snapshot():
    def snapshot(value):
        return Snapshot.of(figure_kind("accuracy"), Record({"x": np.full(100, value)}, ""))

    first, second, third = map(snapshot, (1, 2, 3))
    shelf = Shelf(2 * first.size)
    for one in (first, second, snapshot(1), third):
        shelf.add("a", one)
    assert [shelf.get("a", one.digest) for one in (first, second, third)] == [first, None, third]
    assert shelf.get("b", first.digest) is None


def test_a_moving_run_is_worked_out_again_only_after_a_pause():
    now, results = [0], itertools.count()

    def work():
        now[0] += 1
        return next(results)

    memory = Memory(lambda: now[0])
    assert [memory.recall("a", done, True, work) for done in (1, 2, 3)] == [0, 0, 0]
    now[0] += 10
    assert [memory.recall("a", done, True, work) for done in (1, 4)] == [0, 1]
    assert memory.recall("a", 5, False, work) == 2
