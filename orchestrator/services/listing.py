"""Questions that a user names by their ids, in place of a seeded sample."""

import hashlib
import json
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from orchestrator.errors import IapError
from orchestrator.services.user_tables import instance_id, read_columns
from orchestrator.tasks import Instance, Split
from orchestrator.tasks.files import FileOptions, formats
from orchestrator.tasks.files.grid import HEADER_WITHIN
from orchestrator.tasks.files.table import FileProblem, column_key, decoded
from orchestrator.wording import near_match

_NUMERIC = re.compile(r"0*([0-9]+?)(?:[.,]0{1,2}|(\.[0-9]*[1-9])0*)?")


class KnownIds:
    """Finds an id, even after pandas or a spreadsheet has turned 007 into 7, or 1 into 1.0."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_number: dict[str, list[str]] = {}
        for one in self._ids:
            self._by_number.setdefault(_as_number(one), []).append(one)

    def find(self, written: str) -> str | None:
        if written in self._ids:
            return written
        alike = self._by_number.get(_as_number(written), [])
        return alike[0] if len(alike) == 1 else None

    def advice(self, written: str) -> str:
        """For an id that was not found: a sentence with a leading space, or nothing."""
        if alike := self._by_number.get(_as_number(written)):
            return f" It could be {' or '.join(map(repr, sorted(alike)))}, so save the ids as text."
        return near_match(written[:100], self._ids)


def _as_number(text: str) -> str:
    number = _NUMERIC.fullmatch(text) if len(text) < 100 else None
    return "".join(number.groups("")) if number else text


def pick(split: Split, ids: Iterable[str | int]) -> tuple[Instance, ...]:
    """In the order given. A repeated id counts once."""
    by_id = {one.id: one for one in split.instances}
    known = KnownIds(by_id)
    found = {written: known.find(written) for written in map(str, ids)}
    if unknown := [written for written, own in found.items() if own is None]:
        more = f" In all, {len(unknown):,} of the ids are unknown." if len(unknown) > 1 else ""
        raise IapError(
            f"There is no question {unknown[0][:100]!r} in {split.task} ({split.name})."
            f"{known.advice(unknown[0])}{more} Check the task and the split; `iapctl task show "
            f"{split.task}` lists the ids."
        )
    return tuple(by_id[own] for own in dict.fromkeys(filter(None, found.values())))


def digest(ids: Iterable[str]) -> str:
    """What tells one list of questions from another. Their order counts."""
    return hashlib.sha256(json.dumps(list(ids)).encode()).hexdigest()[:12]


def read_instances(source: str | PathLike[str], encoding: str = "utf-8") -> list[str]:
    """From a file with an id on each line, or a table with a column `instance_id`."""
    path = Path(source)
    file_format = formats.EXTENSIONS.get(path.suffix.lower().lstrip("."), "tsv")
    with formats.located(path):
        formats.format_of(path, FileOptions(file_format))
        lines = decoded(path, encoding).splitlines() if file_format in ("csv", "tsv") else None
        ids = [line.strip() for line in lines or () if line.strip()]
        if lines is None or any("instanceid" in column_key(one) for one in ids[:HEADER_WITHIN]):
            table = read_columns(path, ["instance_id"], encoding=encoding, file_format=file_format)
            ids = []
            for row, cells in table.rows:
                with table.at(row):
                    ids.append(instance_id(cells))
        if not ids:
            raise FileProblem("it has no ids. Give one on each line, or a column instance_id.")
    return list(dict.fromkeys(ids))
