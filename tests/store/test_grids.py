import numpy as np

from orchestrator.store import runs
from orchestrator.store.grids import load_grid
from tests.harness import ROOT


def test_block_sizes_count_pairs_of_tokens_even_in_a_run_without_text(site):
    site.iapctl("import", ROOT / "docs/results/fresh-360m-csqa", "--name", "kept")
    with site.database.snapshot() as connection:
        graded = load_grid(connection, runs.get_run(connection, "kept"))
    grid = graded.grid
    spans = site.sql(
        "SELECT instance_id, prompt_id, q_end - q_start, p_end - p_start, answer_step - r_start "
        "FROM results WHERE answer IS NOT NULL"
    )
    expected = np.full(grid.flows.shape, np.nan)
    for instance, prompt_id, q, p, r in spans:
        cell = graded.instances.index(instance), grid.prompt_ids.index(prompt_id)
        expected[cell] = p * q, r * q, r * p
    assert spans
    np.testing.assert_array_equal(grid.block_sizes, expected)
    part = grid.take(np.array([2, 0])).only([9, 1])
    np.testing.assert_array_equal(part.block_sizes, expected[[2, 0]][:, [8, 0]])
