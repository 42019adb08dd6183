"""The client's methods that compare strategies, fit them and apply them, and those for scores."""

from collections.abc import Iterable, Mapping, Sequence

from iapctl.arguments import listed
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.reporting.reports import Report
from orchestrator.selection import Overrides
from orchestrator.services import calibrating, comparing, scores, selecting
from orchestrator.services.calibrating import StoredCalibration
from orchestrator.services.comparing import PairedRuns
from orchestrator.services.scores import StoredScore
from orchestrator.services.selecting import Selected
from orchestrator.services.user_tables import Source
from orchestrator.store.calibrations import CalibrationInfo

Names = str | Iterable[str]


class Selecting:
    lab: Lab

    def report(
        self,
        run: str,
        *,
        calibration: str | None = None,
        tuned: bool = True,
        baselines: Sequence[str] | None = None,
        by: str | None = None,
        scores: Names = (),
        learn_from: Names | None = None,
    ) -> Report:
        """Compare the accuracy and cost of every strategy on a run.

        Fitted strategies take their parameters from the `calibration`, or are cross-validated if
        there is none. `tuned=False` skips the tuned and learned strategies, which is much quicker.
        `by` names a column of the task's file by which to break down the accuracy.

        Each of the `scores` adds the rows iap-ss:NAME and iap-mv:NAME. `learn_from` names the
        measures and scores that the learned strategies use as extra features.
        """
        named = listed(scores), _if_given(learn_from)
        return comparing.report(self.lab.database, run, calibration, tuned, baselines, by, *named)

    def reports(
        self,
        runs: Names,
        *,
        calibration: str | Mapping[str, str] | None = None,
        tuned: bool = True,
        baselines: Sequence[str] | None = None,
        by: str | None = None,
        scores: Names = (),
        learn_from: Names | None = None,
    ) -> list[Report]:
        """Return a report for each run, ready for `iapctl.latex` or `iapctl.markdown`.

        `calibration` may be a dictionary that gives each run its own. Runs that differ only in a
        seed also get their mean and standard deviation.
        """
        others = tuned, baselines, by, listed(scores), _if_given(learn_from)
        return comparing.reports(self.lab.database, listed(runs), calibration, *others)

    def compare(
        self, first: str, second: str, *, tuned: bool = True, pairs: Names = (), scores: Names = ()
    ) -> PairedRuns:
        """Compare two runs on the questions that they share, strategy by strategy.

        Differences are the second run's accuracy minus the first's. Each of the `pairs`, written as
        "S,T", compares strategy S of the first run with strategy T of the second.
        """
        database = self.lab.database
        return comparing.compare(database, first, second, tuned, listed(pairs), listed(scores))

    def calibrate(
        self, run: str, name: str, *, scores: Names | None = None, learn_from: Names | None = None
    ) -> StoredCalibration:
        """Fit the strategies' parameters on a run, and store them as the calibration `name`.

        By default, IAP-ss gets a threshold for each of the run's scores.
        """
        return calibrating.calibrate(self.lab, run, name, _if_given(scores), _if_given(learn_from))

    def calibrations(self) -> list[CalibrationInfo]:
        """List the stored calibrations, newest first."""
        return calibrating.list_calibrations(self.lab.database)

    def calibration(self, name: str) -> StoredCalibration:
        """Return a calibration, with its fitted parameters and its curves of accuracy and cost."""
        return calibrating.get_calibration(self.lab.database, name)

    def select(
        self,
        run: str,
        strategy: str | None = None,
        *,
        calibration: str | None = None,
        overrides: Overrides | None = None,
        score: str | None = None,
    ) -> Selected:
        """Choose an answer for each question of a run, and store the choices.

        The default strategy is iap-mv. `overrides` sets its parameters by hand.
        """
        return selecting.select(self.lab.database, run, strategy, calibration, overrides, score)

    def add_score(
        self,
        run: str,
        name: str,
        values: Source | None = None,
        *,
        sql: str | None = None,
        replace: bool = False,
        encoding: str = "utf-8",
    ) -> StoredScore:
        """Add your own score to a run, from a data frame, a file's path or an `sql` query.

        The table needs the columns instance_id, prompt_id and value. A run with several samples of
        each prompt also needs the column sample. A higher value is better.
        """
        database = self.lab.database
        if values is not None and sql is None:
            return scores.add(database, run, name, values, replace=replace, encoding=encoding)
        if values is None and sql is not None:
            return scores.add_query(database, run, name, sql, replace=replace)
        raise IapError("Give the score's values or an sql query, and not both.")

    def scores(self, run: str) -> list[StoredScore]:
        """List the scores that were added to a run."""
        return scores.list_scores(self.lab.database, run)

    def delete_score(self, run: str, name: str) -> None:
        """Remove a score from a run."""
        scores.delete(self.lab.database, run, name)


def _if_given(names: Names | None) -> list[str] | None:
    return None if names is None else listed(names)
