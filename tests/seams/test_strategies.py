"""What the registry derives from a strategy, and what one bad strategy can and cannot stop."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.selection import deciding
from orchestrator.selection.rules import Rule, ThresholdRule

NEVER = ("--strategy", "iap-ss", "--threshold", 1)


def work_off(site):
    """Live runs too, which gain jobs as they are reconciled."""
    for _ in range(10):
        site.work_off()
        reconcile(site.database, site.lab.broker)


def test_a_fitted_sequential_strategy_is_calibrated_and_runs_live_on_its_measure(site, measures):
    @dataclass(frozen=True)
    class Late(ThresholdRule):
        name, reads = "late", ("step",)

        kind: Literal["late"] = "late"

        @classmethod
        def fit(cls, training):
            right = training.grid.measure("step")[training.correct]
            return cls(training.grid.prompt_ids, float(np.quantile(right, 0.7)))

        def values(self, grid):
            return np.where(grid.answered, grid.measure("step"), -np.inf).astype(float)

        def decide(self, answers, values):
            return deciding.first_to_pass(values, self.threshold)

    site.submit("--name", "pilot", "--limit", 12, "--measures", "flows,step")
    site.submit("--name", "bare", "--max-new-tokens", 9, "--limit", 20)
    site.work_off()
    rows = {
        s["name"]: s for s in site.iapctl("report", "pilot", "--format", "json").json["strategies"]
    }
    assert 1 < rows["late"]["prompts"] < 9 and list(rows)[-2:] == ["late", "oracle"]
    site.iapctl("calibrate", "pilot", "--name", "c")
    assert "the accuracy of late" in site.iapctl("calibration", "show", "c", "--curve", "late").out

    # Its jobs are stored without the measure, so each step has to wait for that.
    same = ("--max-new-tokens", 9, "--limit", 20)
    site.submit("--name", "live", *same, "--strategy", "late", "--calibration", "c")
    work_off(site)
    site.iapctl("measure", "bare", "--measures", "step", "--detach")
    site.work_off()
    live, replay = (
        site.iapctl(
            "select", run, "--strategy", "late", "--calibration", "c", "--format", "json"
        ).json
        for run in ("live", "bare")
    )
    assert live["choices"] == replay["choices"] and live["result"] == replay["result"]
    assert len(live["choices"]) == 20 and 1 < live["result"]["prompts"] < 9


def test_an_exception_in_a_live_runs_strategy_fails_that_run_alone(site):
    faults = [ZeroDivisionError("no luck")]

    @dataclass(frozen=True)
    class Fragile(Rule):
        name, sequential = "fragile", True

        kind: Literal["fragile"] = "fragile"

        def values(self, grid):
            if faults:
                raise faults[0]
            return super().values(grid)

    site.submit("--name", "bad", "--limit", 3, "--strategy", "fragile")
    site.submit("--name", "good", "--limit", 3, *NEVER)
    site.work_off()
    site.submit("--name", "plain", "--limit", 4)
    reconcile(site.database, site.lab.broker)
    assert site.value("SELECT items FROM runs WHERE run = 'good'") == 6, "the next run advanced"
    work_off(site)

    found = {run["name"]: run for run in site.iapctl("status", "--format", "json").json["runs"]}
    assert [found[name]["state"] for name in ("bad", "good", "plain")] == ["failed", "done", "done"]
    assert "ZeroDivisionError: no luck" in found["bad"]["error"]
    said = site.iapctl("wait", "bad", code=1).err
    assert "no luck" in said and "`iapctl retry bad`" in said
    again = ("submit", "--task", "demo", "--limit", 3, "--strategy", "fragile")
    assert "no luck" in site.iapctl(*again, code=1).err

    faults.clear()
    site.iapctl("retry", "bad")
    work_off(site)
    assert site.iapctl("wait", "bad", "--format", "json").json["error"] is None


@pytest.mark.parametrize(
    ("attributes", "complaint"),
    [
        ({"name": "new"}, "needs a kind"),
        ({"name": "new", "kind": "vote"}, "already a kind of rule"),
        ({"name": "vote", "kind": "new"}, "already a strategy named 'vote'"),
    ],
)
def test_an_omission_or_a_clash_is_refused_as_the_class_is_defined(attributes, complaint):
    with pytest.raises(TypeError, match=complaint):
        type("New", (Rule,), attributes)
