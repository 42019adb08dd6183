import csv
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orchestrator.errors import IapError
from orchestrator.settings import Settings
from orchestrator.tasks.builtin import ORIGINS, find_split
from orchestrator.tasks.files import FileOptions, read_task_file
from orchestrator.tasks.sources import pinned_sources


@pytest.fixture(scope="session")
def published():
    """Finds a folder with a split's published files, which are not part of the repository.

    It looks in IAP_DATA_DIR, the download cache, and shared/data beside the checkout. The test
    skips if none has the files: nothing is downloaded.
    """
    settings = Settings()
    beside = Path(__file__).resolve().parents[3] / "shared" / "data"
    folders = [one for one in (settings.data_dir, settings.cache_dir / "data", beside) if one]

    def find(task, split=None):
        _, split = find_split(task, split)
        sources = [] if task == "demo" else pinned_sources(ORIGINS[task, split])
        for folder in folders:
            if all(source.is_in(folder) for source in sources):
                return folder
        pytest.skip(f"`iapctl task show {task} --split {split}` downloads this test's files")

    return find


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file called `name`, or a path as it is."""

    def run(content, name="own.csv", **options):
        path = content if isinstance(content, Path) else tmp_path / name
        if path is not content:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_task_file(path, FileOptions(**options))

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes records in a format. A list or an object in a cell is printed, as pandas does."""

    def save(records, extension="jsonl"):
        path = tmp_path / f"own.{extension}"
        names = list(dict.fromkeys(name for record in records for name in record))
        cells = [[record.get(name) for name in names] for record in records]
        rows = [[str(one) if isinstance(one, list | dict) else one for one in row] for row in cells]
        if extension == "jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        elif extension == "parquet":
            pq.write_table(pa.Table.from_pylist(records), path)
        elif extension == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([names, *rows])
        else:
            book = openpyxl.Workbook()
            for row in (names, *rows):
                book.active.append(row)
            book.save(path)
        return path

    return save


@pytest.fixture
def instances(read):
    return lambda *file, **options: read(*file, **options).splits[0].instances


@pytest.fixture
def golds(instances):
    return lambda *file, **options: [one.gold for one in instances(*file, **options)]


@pytest.fixture
def refusal(read):
    def run(*file, **options):
        with pytest.raises(IapError) as caught:
            read(*file, **options)
        return str(caught.value)

    return run
