"""An experiment's config file. docs/experiment.md describes its keys."""

import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Discriminator,
    Field,
    StrictInt,
    Tag,
    TypeAdapter,
    ValidationError,
    with_config,
)

from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.errors import BadSetting, IapError, NotFound
from orchestrator.prompts.texts import read_small_file
from orchestrator.spec import SAMPLING, RunSettings, RunSpec, check_name
from orchestrator.wording import near_match

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("configs").glob("*.toml"))}
Baselines = tuple[Literal["opro", "self-discover"], ...]
Count = Annotated[int, Field(ge=1, strict=True)]
Ids = Annotated[tuple[str | StrictInt, ...], Field(min_length=1)]
CountOrIds = Annotated[
    Annotated[Count, Tag("as a number")] | Annotated[Ids, Tag("as a list")],
    Discriminator(lambda value: "as a list" if isinstance(value, list) else "as a number"),
]
# A misspelt key would otherwise run another experiment than was meant.
_exact = with_config(ConfigDict(extra="forbid"))


@_exact
@dataclass(frozen=True)
class TaskConfig:
    split: str | None = None
    limit: Count | None = None
    # How many questions of the training split, or which ones of the same split. None to cross-fit.
    calibrate: CountOrIds | None = None
    baselines: Baselines | None = None
    instances: Ids | None = None


@dataclass(frozen=True)
class Cell:
    """One model on one task."""

    run: str
    model: str
    task: str
    config: TaskConfig
    searchers: tuple[Opro | SelfDiscover, ...]

    @property
    def fit(self) -> str | None:
        """The name of its calibration, and of the run that this is fitted on."""
        return f"{self.run}-fit" if self.config.calibrate else None

    @property
    def baselines(self) -> list[str]:
        return [f"{self.run}-{searcher.name}" for searcher in self.searchers]

    @property
    def runs(self) -> list[str]:
        return [*filter(None, [self.fit]), self.run, *self.baselines]


@_exact
@dataclass(frozen=True, kw_only=True)
class Config(RunSettings):
    name: str
    models: Annotated[list[str], Field(min_length=1)]
    tasks: Annotated[dict[str, TaskConfig], Field(min_length=1)]
    baselines: Baselines = ("opro", "self-discover")
    proposer: str | None = None
    scores: tuple[str, ...] = ()  # each adds its rows to the tables and figures
    opro: Opro = field(default_factory=Opro)
    self_discover: SelfDiscover = field(default_factory=SelfDiscover)

    def spec(self, cell: Cell, priority: int | None) -> RunSpec:
        """Of the cell's reported run."""
        shared = {one.name: getattr(self, one.name) for one in fields(RunSettings)}
        shared |= {"split": cell.config.split, "limit": cell.config.limit, "priority": priority}
        shared["instances"] = cell.config.instances
        return RunSpec(cell.task, model=cell.model, name=cell.run, **shared)

    def for_baselines(self) -> "Config":
        """A baseline has one greedy rationale for each question, whatever the other runs have."""
        return replace(
            self, **{name: getattr(RunSettings, name) for name in ("measures", *SAMPLING)}
        )

    def cells(self) -> list[Cell]:
        """Model by model. With several models, runs' names are numbered by model."""
        models = list(dict.fromkeys(self.models))
        cells = []
        for number, model in enumerate(models, start=1):
            for task, own in self.tasks.items():
                parts = [self.name, task.partition("@")[0], *[str(number)] * (len(models) > 1)]
                wanted = self.baselines if own.baselines is None else own.baselines
                searchers = (one for one in (self.opro, self.self_discover) if one.name in wanted)
                cells.append(Cell("-".join(parts), model, task, own, tuple(searchers)))
        return cells


def read_config(source: str, name: str | None = None, models: list[str] | None = None) -> Config:
    """`source` is a file, or a shipped config's name. `name` and `models` replace the file's."""
    path = SHIPPED.get(source, Path(source))
    if not path.suffix and not path.exists():
        raise NotFound(
            f"There is no config {source!r}.{near_match(source, SHIPPED)} Give a TOML file, or one "
            f"of these built-in configs: {', '.join(SHIPPED)}."
        )
    given = {key: value for key, value in (("name", name), ("models", models)) if value}
    text = read_small_file(path, None)
    try:
        config = TypeAdapter(Config).validate_python(
            {"name": path.stem} | tomllib.loads(text) | given
        )
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise IapError(f"{path} is not TOML: {error}. docs/experiment.md has an example.") from None
    except ValidationError as error:
        raise IapError(f"{path}: {_first_fault(error)}") from None
    except BadSetting as error:
        raise IapError(f"{path}: {error.setting} {error.problem}") from None
    for task, own in config.tasks.items():
        if own.instances and own.limit:
            raise IapError(f"{path}: task {task} has both `instances` and `limit`. Keep one.")
    names = [run for cell in config.cells() for run in cell.runs]
    for run in names:
        check_name(run)
        if names.count(run) > 1:
            raise IapError(
                f"{path}: two of its runs would be named {run!r}. Drop one of the tasks."
            )
    return config


def _first_fault(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and its spelling is the better thing to say.
    fault = min(error.errors(), key=lambda one: one["type"] == "missing")
    place = ".".join(str(part) for part in fault["loc"] if part not in ("as a number", "as a list"))
    if fault["type"] != "unexpected_keyword_argument":
        return f"{place}: {fault['msg']}."
    tables: dict[object, type] = {"opro": Opro, "self_discover": SelfDiscover, "tasks": TaskConfig}
    table = tables[fault["loc"][0]] if len(fault["loc"]) > 1 else Config
    keys = [one.name for one in fields(table)]
    guess = near_match(str(fault["loc"][-1]), keys)
    return f"there is no key {place}.{guess} The keys there are {', '.join(keys)}."
