import pandas as pd
import pytest

from orchestrator.store import runs
from orchestrator.store.grids import load_grid
from tests.exchange.conftest import move

__all__ = ["move"]


@pytest.fixture
def frame(site):
    """Values for run "a", which has three questions with ids that look like numbers."""
    file = site.folder / "quiz.csv"
    file.write_text("id,question,answer\n007,How many a?,2\n1,How many b?,3\n12,How many c?,7\n")
    site.iapctl("task", "add", "quiz", file, "--kind", "number")
    site.iapctl("submit", "--task", "quiz", "--name", "a", "--prompts", "8,1", "--detach")
    site.work_off()
    return pd.DataFrame(
        {
            "instance_id": ["007", "007", "1", "1", "12", "12"],
            "prompt_id": [1, 8] * 3,
            "value": [0.125, -2.5, 1.234, None, 3e-9, 40.0],
        }
    )


@pytest.fixture
def loaded(site):
    """A score as the grid has it, by instance, prompt and sample."""

    def load(name="mine", run="a"):
        with site.database.snapshot() as connection:
            graded = load_grid(connection, runs.get_run(connection, run), partial=True)
        values = graded.grid.measures[name]
        assert values.dtype == "float64" and name not in graded.grid.measure_seconds
        return {
            (instance, *candidate): values[row, column]
            for row, instance in enumerate(graded.instances)
            for column, candidate in enumerate(graded.grid.candidates)
            if not pd.isna(values[row, column])
        }

    return load
