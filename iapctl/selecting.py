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
        """Compare the strategies on a run. Without a `calibration`, they are cross-validated.

        Each of the `scores` adds the rows iap-ss:NAME and iap-mv:NAME. `learn_from` names the
        measures and scores that the learned strategies get, in place of the usual ones.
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
        """A report for each run, ready for `iapctl.latex`. `calibration` may map runs to their own.

        Runs that differ only in a seed also get their mean and standard deviation.
        """
        others = tuned, baselines, by, listed(scores), _if_given(learn_from)
        return comparing.reports(self.lab.database, listed(runs), calibration, *others)

    def compare(
        self, first: str, second: str, *, tuned: bool = True, pairs: Names = (), scores: Names = ()
    ) -> PairedRuns:
        """Pair two runs on the questions that they share. Differences are second minus first."""
        database = self.lab.database
        return comparing.compare(database, first, second, tuned, listed(pairs), listed(scores))

    def calibrate(
        self, run: str, name: str, *, scores: Names | None = None, learn_from: Names | None = None
    ) -> StoredCalibration:
        """Fit every fitted strategy on a run. By default IAP-ss is fitted for all of its scores."""
        return calibrating.calibrate(self.lab, run, name, _if_given(scores), _if_given(learn_from))

    def calibrations(self) -> list[CalibrationInfo]:
        """Newest first."""
        return calibrating.list_calibrations(self.lab.database)

    def calibration(self, name: str) -> StoredCalibration:
        """A calibration with its fitted parameters and curves."""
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
        """Choose an answer for each question, and store the choices. The default is iap-mv."""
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
        """Store your own score with a run, from a data frame, a file's path or an `sql` query.

        The columns are instance_id, prompt_id, value and, for a run with samples, sample.
        A higher value is better.
        """
        database = self.lab.database
        if values is not None and sql is None:
            return scores.add(database, run, name, values, replace=replace, encoding=encoding)
        if values is None and sql is not None:
            return scores.add_query(database, run, name, sql, replace=replace)
        raise IapError("Give the score's values or an sql query, and not both.")

    def scores(self, run: str) -> list[StoredScore]:
        """The scores that users have added to a run."""
        return scores.list_scores(self.lab.database, run)

    def delete_score(self, run: str, name: str) -> None:
        scores.delete(self.lab.database, run, name)


def _if_given(names: Names | None) -> list[str] | None:
    return None if names is None else listed(names)
