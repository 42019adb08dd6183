"""Restoring an exported run, whole or not at all."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from orchestrator.candidates import Candidate
from orchestrator.errors import IapError
from orchestrator.exchange import columns
from orchestrator.exchange.manifest import (
    NO_TEXT,
    RESULTS_FILE,
    Live,
    Manifest,
    Searched,
    damaged,
    read_manifest,
)
from orchestrator.identity import job_keys
from orchestrator.measures import FLOWS
from orchestrator.models import Model
from orchestrator.options import declared
from orchestrator.prompts.choosing import Prompt
from orchestrator.selection.choosing import choice_of
from orchestrator.selection.deciding import NO_CHOICE
from orchestrator.spec import JobSettings, check_name
from orchestrator.store import (
    baselines,
    catalogue,
    demand,
    exports,
    found_prompts,
    history,
    imports,
    live_exchange,
    runs,
    scores,
)
from orchestrator.store.database import Database
from orchestrator.store.exports import Item
from orchestrator.store.grades import grade_due
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import NewRun, Run
from orchestrator.store.selections import StrategySpec
from orchestrator.tasks import Instance, Split
from orchestrator.tasks.instances import question_digest

_AT_ONCE = 256
# Without their text, questions and tasks get identities that no real one has. The digest keeps
# its start, which decides a question's fold.
_DIGEST_KEPT = 32


@dataclass(frozen=True)
class Imported:
    """The counts are of jobs with a result."""

    run: Run
    manifest: Manifest
    repeated: bool = False  # the lab had the run under this name, and nothing changed
    added: int = 0
    shared: int = 0  # the lab had the same result
    differing: int = 0  # the lab had another result, which its own runs keep
    calibration: str | None = None  # a live run's, by its name in this lab


def import_run(database: Database, folder: Path, name: str | None = None) -> Imported:
    manifest = read_manifest(folder)
    name = manifest.run if name is None else name
    check_name(name)
    try:
        with (folder / RESULTS_FILE).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest.results_sha256:
                raise ValueError(f"{RESULTS_FILE} does not match its checksum")
            batches = _read(pq.ParquetFile(file), manifest)
            with database.transaction() as connection, imports.refusals_as_value_errors():
                lock_catalogue(connection, "importing")
                if taken := runs.list_runs(connection, name):
                    _check_repeat(connection, taken[0], manifest, batches)
                    return Imported(taken[0], manifest, repeated=True)
                if baselines.list_baselines(connection, name):
                    raise IapError(
                        f"There is already a baseline named {name!r}. Nothing was imported. Give "
                        "the import another name with --name."
                    )
                restoring = _Restoring(connection, manifest, name)
                for items in batches:
                    restoring.add(items)
                imported = restoring.finish()
                history.record(connection, imported.run, "imported")
    except (OSError, ValueError, TypeError, KeyError, pa.ArrowException) as error:
        raise damaged(folder, str(error).rstrip(".")) from error
    demand.settle(database)
    grade_due(database, name)
    return imported


def _read(file: pq.ParquetFile, manifest: Manifest) -> Iterator[list[Item]]:
    schema = columns.schema(manifest.has_text, manifest.shapes, manifest.version, manifest.scores)
    if file.schema_arrow != schema:
        raise ValueError(f"{RESULTS_FILE} does not have the format's columns")
    if file.metadata.num_rows != manifest.items:
        raise ValueError(f"it has {file.metadata.num_rows} items, not {manifest.items}")
    texts = [prompt.text for prompt in manifest.prompts]
    for group in range(file.num_row_groups):
        for batch in file.iter_batches(_AT_ONCE, row_groups=[group], use_threads=False):
            items = columns.to_items(batch, manifest)
            for item in items:
                place, turn = divmod(item["position"], len(texts) * manifest.samples)
                sample, prompt = divmod(turn, len(texts))
                expected = (item["prompt"], item["sample"]) == (texts[prompt], sample)
                if not (expected and 0 <= place < manifest.instances):
                    raise ValueError(f"item {item['position']} is not one of the run's")
                done = item["state"] == "done"
                if done != (item["stored_at"] is not None) or (
                    done and manifest.has_text and item["output"] is None
                ):
                    raise ValueError(f"item {item['position']} has part of a result")
            # A job without its question could never be run.
            yield [item for item in items if manifest.has_text or item["state"] == "done"]


def _check_repeat(
    connection: Connection, run: Run, manifest: Manifest, batches: Iterator[list[Item]]
) -> None:
    """Refuse, unless the run already has everything that the export has."""
    heads = exports.heads_of(connection, run)

    def essence(item: Item) -> list[object]:
        return [item["instance_id"], item["prompt"], item["gold"]]

    def has(ours: Item | None, item: Item) -> bool:
        if ours is None or essence(ours) != essence(item):
            return False
        if not item["scores"].items() <= ours["scores"].items():
            return False
        if item["flows"] is not None and item["flows"].shape[1] > heads:
            return False  # The run was imported with its heads pooled.
        results = (columns.result_of(one, manifest.has_text) for one in (ours, item))
        same = next(results) == next(results) and ours["answer"] == item["answer"]
        return bool(same or item["state"] != "done")

    def has_all(items: list[Item]) -> bool:
        found = exports.items_at(connection, run, [item["position"] for item in items])
        by_position = {item["position"]: item for item in found}
        return all(has(by_position.get(item["position"]), item) for item in items)

    aspects = ("model", "settings", "seed", "instances", "samples")
    alike = all(getattr(run, aspect) == getattr(manifest, aspect) for aspect in aspects)
    alike &= (manifest.measures or {}).items() <= run.measures.items()
    if not (alike and all(map(has_all, batches))):
        raise IapError(
            f"There is already a run named {run.name!r}, which differs from the export. Nothing "
            "was imported. Give the import another name with --name."
        )


class _Restoring:
    def __init__(self, connection: Connection, manifest: Manifest, name: str) -> None:
        self._connection, self._manifest = connection, manifest
        self._prompts = {one.text: self._adopt_prompt(one) for one in manifest.prompts}
        self._task_id = None
        if task := manifest.task:
            version = task.version.removesuffix(NO_TEXT) + ("" if manifest.has_text else NO_TEXT)
            self._task_id = catalogue.add_task(
                connection, Split(task.name, task.split, version, ())
            )
        new = NewRun(
            *(name, manifest.owner, "task" if task else "ask"),
            model_id=catalogue.add_model(connection, manifest.model),
            prompt_ids=[prompt.id for prompt in self._prompts.values()],
            task_id=self._task_id,
            listed=manifest.listed.digest if manifest.listed else None,
            **manifest.model_dump(include={"instances", "settings", "seed", "samples"}),
        )
        self._run = runs.create_run(connection, new)
        self._scores = {one: scores.create(connection, self._run, one) for one in manifest.scores}
        self._measures = dict(manifest.measures or {})
        self._answers: dict[int, str | None] = {}  # by position
        self._instances: dict[str, tuple[int, int]] = {}
        self._added: set[int] = set()
        self._shared: set[int] = set()
        self._successors: dict[int, int] = {}

    def add(self, items: list[Item]) -> None:
        keys = [self._keys(item) for item in items]
        self._adopt_instances(items)
        known = exports.jobs_by_key(self._connection, list({key for pair in keys for key in pair}))
        chosen, new, rivals = [], {}, {}
        for item, (key, own_key) in zip(items, keys, strict=True):
            if own_key in known:
                key = own_key
            elif key in known and item["state"] == "done" and not self._same(known[key], item):
                rivals[known[key]["job_id"]], key = own_key, own_key
            if key not in known:
                question_id = self._instances[item["instance_id"]][1]
                prompt_id = self._prompts[item["prompt"]].id
                new[key] = item | {"question_id": question_id, "prompt_id": prompt_id}
            chosen.append(key)
        ids = {key: job["job_id"] for key, job in known.items()}
        ids |= imports.add_jobs(self._connection, new)
        self._successors |= {job_id: ids[key] for job_id, key in rivals.items()}
        rows = []
        for item, key in zip(items, chosen, strict=True):
            self._answers[item["position"]] = item["answer"]
            if self._manifest.measures is None and item["job_kind"] == "saliency":
                self._measures[FLOWS] = 1
            rows.append((item, self._instances[item["instance_id"]][0], ids[key]))
            if item["state"] == "done":
                (self._added if key in new else self._shared).add(ids[key])
        imports.add_items(self._connection, self._run, rows)
        for name, score_id in self._scores.items():
            values = {item["position"]: item["scores"][name] for item in items}
            scores.add_values(self._connection, score_id, values)

    def finish(self) -> Imported:
        manifest = self._manifest
        calibration = self._add_live(manifest.live) if manifest.live else None
        if manifest.baseline:
            self._add_baseline(manifest.baseline)
        succeeded = imports.settle(
            self._connection,
            self._run,
            self._successors,
            self._measures,
            manifest.has_text,
            manifest.model_dump_json(exclude={"live", "baseline", "prompt_training"}),
            manifest.created_at,
        )
        if manifest.live and manifest.has_text:
            live_exchange.restore_frontier(self._connection, self._run)
        return Imported(
            runs.get_run(self._connection, self._run.name),
            manifest,
            added=len(self._added),
            shared=len(self._shared - self._added),
            differing=len(self._successors) - succeeded,
            calibration=calibration,
        )

    def _adopt_prompt(self, theirs: Prompt) -> Prompt:
        """A prompt that a search found keeps its training questions out of accuracy here too."""
        prompt = found_prompts.add_unlisted(self._connection, theirs.text)
        if codes := self._manifest.prompt_training.get(theirs.id):
            found_prompts.note_training(self._connection, prompt.id, codes)
        if self._manifest.baseline:
            return prompt
        return imports.adopt_prompt(self._connection, theirs.text, theirs.group)

    def _add_baseline(self, searched: Searched) -> None:
        run = self._run
        baseline = baselines.add_baseline(
            self._connection,
            name=run.name,
            owner=run.owner,
            task=str(run.task),
            split=str(run.split),
            model=run.model.name,
            **searched.model_dump(exclude={"log"}),
        )
        baselines.append_log(self._connection, baseline, 0, searched.log)
        baselines.end_search(self._connection, baseline, run)

    def _add_live(self, live: Live) -> str | None:
        """Returns the name that its calibration has here."""
        ids = {one.id: self._prompts[one.text].id for one in self._manifest.prompts}
        calibration = None
        if given := live.calibration:
            # Its parameters name prompts by id, and are never rewritten.
            known = {prompt.id: prompt.text for prompt in catalogue.list_prompts(self._connection)}
            if list(map(known.get, given["prompt_ids"])) != given["prompts"]:
                raise IapError(
                    f"The live run used calibration {given['name']!r}, whose prompts have other "
                    "ids in this lab. Nothing was imported. Ask for a run without --strategy."
                )
            model_id = catalogue.add_model(self._connection, Model(**given["model"]))
            calibration = live_exchange.adopt_calibration(self._connection, given, model_id)
        chooser = StrategySpec(live.strategy, calibration, live.settings)
        choices = [self._choice(chooser, ids, choice) for choice in live.choices]
        live_exchange.add_live(self._connection, self._run, chooser, choices)
        return calibration

    def _choice(self, chooser: StrategySpec, ids: dict[int, int], theirs: Item) -> Item:
        """With this lab's prompt ids, and the place among its items of the one that was chosen."""
        chosen = Candidate(ids.get(theirs["prompt_id"], 0), theirs.get("sample") or 0)
        turn = NO_CHOICE if theirs["prompt_id"] is None else self._run.candidates.index(chosen)
        theirs = theirs | {"turn": max(turn, 0)}
        if list(ids) == list(ids.values()):
            return theirs
        # Its reason names prompts, so the rule gives it again from the same values.
        answers = [self._answers[theirs["position"] + n] for n in range(len(theirs["ran"]))]
        codes = np.array([-1 if one is None else answers.index(one) for one in answers])
        values = np.array([-np.inf if one is None else one for one in theirs["scores"]])
        ours = choice_of(chooser.rule(self._connection, self._run.prompt_ids), codes, values, turn)
        return theirs | {
            name: getattr(ours, name) for name in ("prompt_id", "chosen", "ran", "why")
        }

    def _same(self, ours: Item, theirs: Item) -> bool:
        has_text = self._manifest.has_text
        return columns.result_of(ours, has_text) == columns.result_of(theirs, has_text)

    def _keys(self, item: Item) -> tuple[str, str]:
        """The job's key, and one of this very result, which no submitted job can have.

        Both are computed here, as is the question's digest: an export is not asked for them.
        """
        manifest = self._manifest
        if manifest.has_text:
            instance = Instance("", item["question"], item["kind"], tuple(item["choices"]))
            item["question_digest"] = question_digest(instance)
            settings, candidate = (
                dict(json.loads(item["job_settings"])),
                (item["prompt"], item["sample"]),
            )
            if unknown := settings.keys() - {*declared(JobSettings), "recogniser", "rationale"}:
                raise ValueError(f"it has the setting {min(unknown)!r}, which this iapctl lacks")
            (job,) = job_keys(item["job_kind"], manifest.model, settings, [instance], [candidate])
        else:
            digest = item["question_digest"][:_DIGEST_KEPT]
            item["question_digest"] = digest + NO_TEXT.encode().hex()
            shape = None if item["flows"] is None else item["flows"].shape
            job = repr([digest, item["prompt"], item["job_settings"], manifest.model, shape])
            job += str(item["sample"] or "")
        result = json.dumps([job, columns.result_of(item, manifest.has_text)])
        own_key = hashlib.sha256(result.encode()).hexdigest()
        return job if manifest.has_text else own_key, own_key

    def _adopt_instances(self, items: list[Item]) -> None:
        fresh = [item for item in items if item["instance_id"] not in self._instances]
        self._instances |= imports.adopt_instances(self._connection, self._task_id, fresh)
        for item in fresh:
            if item["instance_id"] not in self._instances:
                raise IapError(
                    f"Instance {item['instance_id']!r} has another question or gold answer in "
                    "this lab's copy of the same version of its task. Nothing was imported. "
                    "Import it into another database."
                )
