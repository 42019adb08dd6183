"""Comparing a list of questions with those that a calibration was fitted on."""

from collections.abc import Sequence

from sqlalchemy import Connection

from orchestrator.store.database import run, storable


def fitted_within(connection: Connection, calibration: str, ids: Sequence[str]) -> bool:
    """Whether the calibration saw no question but these. It outlives its run, which may be gone."""
    query = """
        SELECT FROM ledger.calibrations WHERE name = :name AND instances <@ CAST(:ids AS text[])
    """
    found = run(connection, query, name=calibration, ids=list(map(storable, ids)))
    return found.first() is not None
