"""Writing a run to a folder: one Parquet table and its manifest."""

import hashlib
import json
import math
import os
import platform
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow.parquet as pq
from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.exchange import columns
from orchestrator.exchange.manifest import (
    MANIFEST_FILE,
    PLAIN_VERSION,
    RESULTS_FILE,
    VERSION,
    Listed,
    Live,
    Manifest,
    Searched,
    Task,
)
from orchestrator.selection import fields_read
from orchestrator.store import (
    baselines,
    catalogue,
    exports,
    found_prompts,
    live_exchange,
    runs,
    selections,
)
from orchestrator.store.database import Database
from orchestrator.store.grades import grade_due
from orchestrator.store.measures import shapes_of
from orchestrator.store.runs import Run

_LONGEST_KEPT = 40  # characters of a value of metadata, in an export without text
_LARGEST_POOLED = 1000  # numbers of a measure, in an export whose heads are pooled


def export_run(
    database: Database,
    name: str,
    folder: Path,
    has_text: bool = True,
    pool_heads: bool = False,
    overwrite: bool = False,
) -> Manifest:
    """The run as it is at one moment. The folder appears whole, or not at all.

    With `overwrite`, it may hold an earlier export, which stays until the new one is whole.
    """
    if pool_heads and has_text:
        raise IapError("A full export keeps every head. Add --no-text, or leave --pool-heads out.")
    with suppress(IapError):  # A role may only read, and then exports the grades that are stored.
        grade_due(database, name)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        if run.kind == "search":
            raise IapError(
                f"Run {name!r} is a stage of a search that is still going on. Export the baseline "
                "once it ends."
            )
        if has_text and not exports.has_text(connection, run):
            raise IapError(f"Run {name!r} was imported without text. Export it with --no-text.")
        run = _slimmed(connection, run) if pool_heads else run
        try:
            target = folder.resolve()
            allowed = {MANIFEST_FILE, RESULTS_FILE} if overwrite else set()
            if target.exists() and not (
                target.is_dir() and {one.name for one in target.iterdir()} <= allowed
            ):
                raise IapError(f"{folder} already exists. Give --out a new or empty folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".iapctl-", dir=target.parent) as scratch:
                draft = Path(scratch) / "export"
                draft.mkdir()
                with (draft / RESULTS_FILE).open("w+b") as file:
                    manifest = _write(connection, run, file, has_text, pool_heads)
                    os.fsync(file)
                with (draft / MANIFEST_FILE).open("wb") as raw:
                    raw.write(manifest.text().encode())
                    raw.flush()
                    os.fsync(raw)
                _put_in_place(draft, target)
        except OSError as error:
            raise IapError(
                f"Cannot write the export to {folder}: {error}. Check the path and the free space."
            ) from error
    return manifest


def _put_in_place(draft: Path, target: Path) -> None:
    # Replacing the current folder would leave the user's shell in one that is deleted.
    if target.is_dir() and target.samefile("."):
        for name in (RESULTS_FILE, MANIFEST_FILE):  # It is no export until it has a manifest.
            (draft / name).rename(target / name)
    elif target.is_dir() and any(target.iterdir()):
        # Beside the scratch folder and not in it, so that nothing deletes it if we are interrupted.
        earlier = target.rename(f"{draft.parent}-{target.name}")
        try:
            draft.rename(target)
        finally:
            earlier.rename(draft if target.exists() else target)
    else:
        draft.rename(target)


def _slimmed(connection: Connection, run: Run) -> Run:
    """The run without its large measures, which would undo all that pooling the heads saves."""
    shapes = shapes_of(connection, run).items()
    large = {name for name, shape in shapes if math.prod(shape) > _LARGEST_POOLED}
    if live := selections.live_selection(connection, run.id):
        read = fields_read(live.chooser.rule(connection, run.prompt_ids))
        for lost in read & {"head_flows", *large}:
            raise IapError(
                f"Run {run.name!r} is live, and its strategy reads "
                f"{lost.replace('head_flows', 'single heads')}, so it could not be reported "
                "without them. Leave --pool-heads out."
            )
    return replace(run, measures={k: v for k, v in run.measures.items() if k not in large})


def _searched(connection: Connection, run: Run, has_text: bool) -> Searched | None:
    baseline = baselines.baseline_of(connection, run)
    if baseline is None:
        return None
    log = baselines.read_log(connection, baseline, inputs=has_text)
    # What a model writes about questions may quote them.
    log = log if has_text else [replace(one, text=None) for one in log]
    fields = {name: getattr(baseline, name) for name in ("method", "settings", "training_ids")}
    return Searched(**fields, log=log)


def _withhold_text(item: exports.Item) -> None:
    """From the columns that an export without text keeps. A short value, such as a level, stays."""
    settings, metadata = json.loads(item["job_settings"]), json.loads(item["metadata"])
    if "rationale" in settings:
        digest = hashlib.sha256(settings["rationale"].encode()).hexdigest()
        item["job_settings"] = json.dumps(settings | {"rationale": digest})
    short = {name: one for name, one in metadata.items() if len(str(one)) <= _LONGEST_KEPT}
    item["metadata"] = json.dumps(short, ensure_ascii=False)


def _write(
    connection: Connection, run: Run, file: BinaryIO, has_text: bool, pool_heads: bool
) -> Manifest:
    shapes, scores = shapes_of(connection, run), sorted(run.scores)
    schema = columns.schema(has_text, shapes, scores=scores)
    shared = {"run": run.name, "task": run.task}
    count, done, environments, instances = 0, 0, set(), set()
    with pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        column_encoding=columns.ENCODINGS,
    ) as writer:
        for items in exports.read_items(connection, run):
            for item in items:
                item.update(shared, model=run.model.name)
                instances.add(item["instance_id"])
                if item["state"] == "done":
                    done += 1
                    environments.add(item["environment"])
                if not has_text:
                    _withhold_text(item)
                if pool_heads and item["flows"] is not None:
                    item["flows"] = item["flows"].mean(axis=1, dtype=np.float64, keepdims=True)
            count += len(items)
            writer.write_table(columns.to_table(items, schema))
    file.seek(0)
    prompts = catalogue.get_prompts(connection, run.prompt_ids)
    task = {"name": run.task, "split": run.split, "version": run.task_version}
    live = live_exchange.read_live(connection, run)
    whole = len(instances) == run.instances
    return Manifest(
        version=VERSION if scores or run.listed else PLAIN_VERSION,
        run=run.name,
        owner=run.owner,
        created_at=run.created_at,
        task=None if run.task is None else Task.model_validate(task),
        model=run.model,
        settings=run.settings,
        seed=run.seed,
        samples=run.samples,
        measures=dict(run.measures),
        shapes=shapes,
        scores=scores,
        listed=Listed(digest=run.listed, whole=whole) if run.listed else None,
        prompts=[prompts[prompt_id] for prompt_id in run.prompt_ids],
        instances=run.instances,
        items=count,
        done=done,
        live=None if live is None else Live(**live),
        baseline=_searched(connection, run, has_text),
        prompt_training=found_prompts.training_codes(connection, run.prompt_ids),
        has_text=has_text,
        pooled_heads=pool_heads,
        environments=sorted(environments),
        exported_by={"python": platform.python_version()}
        | {name: version(name) for name in ("iapctl", "pyarrow", "numpy")},
        results_sha256=hashlib.file_digest(file, "sha256").hexdigest(),  # type: ignore[call-overload]
    )
