"""An export's manifest: what was run, and the checksums that show the export to be whole."""

import hashlib
import json
import shlex
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator

from orchestrator.baselines.stages import Entry
from orchestrator.errors import IapError, NotFound
from orchestrator.measures import FLOWS
from orchestrator.models import Model
from orchestrator.options import declared
from orchestrator.prompts.choosing import Prompt
from orchestrator.spec import JobSettings, is_score_name

FORMAT = "iapctl-export"
# Raise it for any change that an older release would misread, and keep reading every older one.
VERSION = 4
# An export with no scores and no list of questions has this version, so older releases read it.
PLAIN_VERSION = 3
# Readers of Parquet skip a name that starts with "_", so they open the folder as one table.
MANIFEST_FILE = "_manifest.json"
RESULTS_FILE = "results.parquet"
NO_TEXT = "-no-text"  # ends the version of a task that was imported without text
_LARGEST = 2**26  # bytes


class Task(BaseModel):
    name: str
    split: str
    version: str


class Live(BaseModel):
    """The strategy that decided which jobs a run has."""

    strategy: str
    settings: dict[str, Any]
    calibration: dict[str, Any] | None
    choices: list[dict[str, Any]]


class Searched(BaseModel):
    """The baseline that a run evaluates."""

    method: Literal["opro", "self-discover"]
    settings: dict[str, Any]
    training_ids: list[str]
    log: list[Entry]


class Listed(BaseModel):
    """The list of questions that a user gave, in place of a sample."""

    digest: str
    whole: bool  # The table has every question. An import without text drops unfinished ones.


class Manifest(BaseModel):
    version: int = VERSION
    run: str
    owner: str
    created_at: datetime
    task: Task | None
    model: Model
    settings: dict[str, Any]
    seed: int = Field(ge=0)
    prompts: list[Prompt] = Field(min_length=1)  # in the run's order, with the exporter's ids
    instances: int = Field(ge=0)
    items: int
    done: int
    has_text: bool
    pooled_heads: bool
    environments: list[str]  # the devices and libraries that computed the results
    exported_by: dict[str, str]  # libraries' versions
    results_sha256: str
    live: Live | None = None
    baseline: Searched | None = None
    # By prompt id: the codes of the questions that a search found the prompt on.
    prompt_training: dict[int, list[int]] = {}
    samples: int = Field(default=1, ge=1)
    # Each one's version. Before version 3, a run had flows if its jobs were of kind "saliency".
    measures: dict[str, int] | None = None
    shapes: dict[str, list[int]] = {}  # of the measures, other than flows, that some job has
    scores: list[str] = []  # the names of a user's own
    listed: Listed | None = None
    _folder: Path = PrivateAttr(default=Path())  # where it was read from

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({prompt.text for prompt in self.prompts}) < len(self.prompts):
            raise ValueError("a prompt is listed twice")
        if self.pooled_heads and self.has_text:
            raise ValueError("a full export has every head")
        if self.baseline and (self.task is None or len(self.prompts) > 1):
            raise ValueError("a baseline has a task and one prompt")
        if len(set(self.scores)) < len(self.scores) or not all(map(is_score_name, self.scores)):
            raise ValueError("its scores do not have distinct, valid names")
        return self

    def submit_command(
        self, prompt_ids: Sequence[int], calibration: str | None = None
    ) -> str | None:
        """What runs the same jobs, in a lab that knows the prompts and any calibration so."""
        if self.task is None or self.baseline or "rationales" in self.settings:
            return None
        if self.listed and not self.listed.whole:
            return None
        table = self._folder / RESULTS_FILE
        questions = {"instances": table} if self.listed else {"limit": self.instances}
        name, revision = self.model.name, self.model.revision
        # After a "+" come a rescore's corrections, which no task's version has.
        version = self.task.version.partition("+")[0].removesuffix(NO_TEXT)
        options = {
            "task": f"{self.task.name}@{version}",
            "split": self.task.split,
            **questions,
            "seed": self.seed,
            "prompts": ",".join(map(str, prompt_ids)),
            "model": name if name.startswith("/") else f"{name}@{revision}",
            "dtype": self.model.dtype,
        } | {name: value for name, value in self.settings.items() if name in declared(JobSettings)}
        if self.samples > 1:
            options["samples"] = self.samples
        if self.measures is not None and set(self.measures) != {FLOWS}:
            options["measures"] = ",".join(self.measures) or "none"
        if self.live:
            options |= {"strategy": self.live.strategy} | self.live.settings
            if self.live.calibration:
                options["calibration"] = calibration or self.live.calibration["name"]
                options |= _usual_values(self.live.calibration["settings"].keys() - options.keys())
        words = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        return shlex.join(["iapctl", "submit", *words])

    def text(self) -> str:
        content = {"format": FORMAT} | self.model_dump(mode="json")
        content["submit"] = self.submit_command([prompt.id for prompt in self.prompts])
        return json.dumps(content | {"checksum": checksum(content)}, indent=2) + "\n"


def _usual_values(settings: Collection[str]) -> dict[str, object]:
    """A live run takes from its calibration any setting that its command leaves out."""
    usual = {name: about.usual for name, (_, about) in declared(JobSettings).items()}
    usual["samples"] = 1
    return {name: one for name, one in usual.items() if name in settings and one is not None}


def checksum(content: dict[str, Any]) -> str:
    """Of a manifest's other fields. Layout and line endings do not count."""
    fields = {name: value for name, value in content.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def damaged(folder: Path, reason: str) -> IapError:
    return IapError(
        f"The export {folder} is damaged: {reason}. Nothing was imported. Copy it again, or ask "
        "for a new export."
    )


def read_manifest(folder: Path) -> Manifest:
    try:
        with (folder / MANIFEST_FILE).open("rb") as file:
            content = json.loads(file.read(_LARGEST))
    except OSError as error:
        raise NotFound(
            f"Cannot read {folder / MANIFEST_FILE}: {error.strerror}. Give the folder that "
            "`iapctl export` wrote, with both of its files."
        ) from error
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST_FILE} is not JSON ({error})") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise damaged(folder, f"{MANIFEST_FILE} is not the manifest of an iapctl export")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise IapError(
            f"The export {folder} has format version {version}, and this iapctl reads up to "
            f"{VERSION}. Nothing was imported. Install a newer iapctl."
        )
    if content.get("checksum") != checksum(content):
        raise damaged(folder, f"{MANIFEST_FILE} does not match its checksum")
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (MANIFEST_FILE, *first["loc"])))
        raise damaged(folder, f"{place}: {first['msg']}") from error
    manifest._folder = folder
    return manifest
