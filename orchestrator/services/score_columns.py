"""Which columns of a table of answers are scores."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from orchestrator.selection.grid import Floats, Ints
from orchestrator.selection.scoring import OF_FLOWS
from orchestrator.services.user_tables import Columns
from orchestrator.tasks.files.table import FileProblem, column_key, quoted
from orchestrator.wording import near_match

_GRADE = re.compile(r"(?i)(.*[\W_])?(correct|label|gold|credit|grade|acc|accuracy|f1)(_?score)?")
_NUMBERING = re.compile(r"(?i)(.*[\W_])?(id|idx|index|seed)|unnamed.*|__.*|column \d+|\W*")
# In the view `results`, these repeat what the report has already, or are no property of an answer.
_OF_RESULTS = re.compile(r"ballot|score|odds_..|recogniser")
_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?[0-9.,]*[0-9][.,]?([eE][+-]?[0-9]+)?")


def find_column(table: Columns, name: str) -> str:
    for one in table.names:
        if column_key(one) == column_key(name):
            return one
    raise FileProblem(
        f"it has no column {quoted(name)}.{near_match(name, table.names)} Its columns are "
        f"{', '.join(table.names)}."
    )


def read_scores(
    table: Columns, wanted: Sequence[str] | None, unused: Sequence[str], cells: Ints
) -> tuple[dict[str, Floats], list[str]]:
    """Each score's values at the rows `cells` [N, P], with notes.

    With nothing `wanted`, they are those of the `unused` columns that look like scores.
    """
    if wanted is not None:
        names = [name for name in wanted if name not in OF_FLOWS]
        return {name: _named(table, name)[cells] for name in names}, []
    is_results = {"job_id", "instance_id", "i_qp"} <= set(table.names)
    scores, grades = {}, []
    for name in unused:
        known = name in OF_FLOWS or (is_results and _OF_RESULTS.fullmatch(name))
        if known or _NUMBERING.fullmatch(name) or not _holds_numbers(table, name):
            continue
        values = np.array(table.numbers(name))[cells]
        if not (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).any():
            continue  # It cannot tell a question's answers apart.
        if _GRADE.fullmatch(name) or set(values[~np.isnan(values)].tolist()) == {0, 1}:
            grades.append(name)
        else:
            scores[name] = values
    notes = [f"These columns were taken as scores: {', '.join(scores)}."] * bool(scores)
    if grades and not is_results:
        notes.append(
            f"These columns may hold grades, and were not taken as scores: {', '.join(grades)}. "
            "--score names the scores."
        )
    return scores, notes


def _named(table: Columns, name: str) -> Floats:
    with table.at():
        if (column := find_column(table, name)) in ("answer", "gold"):
            raise FileProblem(f"its column {column} cannot be a score. Name another.")
    return np.array(table.numbers(column))


def _holds_numbers(table: Columns, name: str) -> bool:
    """One bad cell among numbers is an error to report, and does not make a column of text."""

    def is_number(cell: object) -> bool:
        if isinstance(cell, str):
            return bool(_NUMBER.fullmatch(cell.strip()))
        return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)

    cells = [cell for _, row in table.rows if (cell := row[name]) not in (None, "")]
    return 2 * sum(map(is_number, cells)) > len(cells)
