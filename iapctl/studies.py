"""The client's methods for work that spans runs: dry runs, searches, experiments and exports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from iapctl.arguments import Location, listed, path_of
from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.baselines.stages import Entry
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.options import accepts
from orchestrator.prompts.choosing import Prompt
from orchestrator.services import launching, listing, planning, previewing, rationale_files
from orchestrator.services.baseline import adopting, searching
from orchestrator.services.baseline.planning import plan_baseline
from orchestrator.services.previewing import BaselinePreview, RunPreview
from orchestrator.services.submitting import Submitted
from orchestrator.spec import PATIENCE, RunSpec
from orchestrator.store.baselines import Baseline

if TYPE_CHECKING:
    from orchestrator.exchange.importing import Imported
    from orchestrator.exchange.manifest import Manifest
    from orchestrator.services.experiment.config import Config
    from orchestrator.services.experiment.estimating import Forecast
    from orchestrator.services.experiment.starting import Experiment

Names = str | Iterable[str]


@dataclass(frozen=True)
class Search:
    baseline: Baseline
    log: list[Entry]


@dataclass(frozen=True)
class AdoptedPrompt(Prompt):
    training_accuracy: float


class Studies:
    lab: Lab

    @accepts(RunSpec)
    def preview(self, task: str, **options: Any) -> RunPreview:
        """Count the jobs that `submit` would queue and reuse. Nothing is stored."""
        (found,) = self._previews([planning.plan_run(self.lab, spec_of(task, options))])
        return found

    def submit_many(self, tasks: Names, **options: Any) -> list[Submitted]:
        """Queue a run for each task, model and seed, and return at once.

        `options` are `submit`'s, and `model`, `seed` and `sample_seed` may be lists. With several
        runs, `name` starts all their names.
        """
        return launching.launch_all(self.lab, self._plans(tasks, options))

    def preview_many(self, tasks: Names, **options: Any) -> list[RunPreview]:
        """Count the jobs that `submit_many` would queue and reuse. Nothing is stored."""
        return self._previews(self._plans(tasks, options))

    def preview_baseline(
        self,
        method: Opro | SelfDiscover,
        task: str,
        *,
        proposer: str | None = None,
        train_split: str | None = None,
        **options: Any,
    ) -> BaselinePreview:
        """Count the jobs that `baseline` may need. Nothing is stored."""
        spec = RunSpec(task, **options)
        plan = plan_baseline(self.lab, method, spec, proposer, train_split, False)
        return previewing.preview_baseline(self.lab.database, plan)

    def search(self, baseline: str, *, inputs: bool = False) -> Search:
        """A baseline with the log of its search. `inputs` adds what the model was asked."""
        return Search(*searching.read_search(self.lab.database, baseline, inputs))

    def adopt(self, baseline: str, *, top: int = 3, group: str = "opro") -> list[AdoptedPrompt]:
        """Add OPRO's best prompts to the lab's, so that IAP can choose among them."""
        if top < 1:
            raise IapError(f"top={top} adopts no prompt. Give 1 or more.")
        added = adopting.adopt(self.lab.database, baseline, top, group)
        return [AdoptedPrompt(**vars(one), training_accuracy=share) for one, share in added]

    def experiment(
        self,
        config: Location,
        out: Location | None = None,
        *,
        models: Names | None = None,
        name: str | None = None,
        export: bool = False,
        pool_heads: bool = False,
        from_exports: Location | None = None,
        skip_failed: bool = False,
        priority: int | None = None,
        detach: bool = False,
        patience: float = PATIENCE,
    ) -> "Experiment":
        """Run a config's whole grid, and write its tables and figures to the folder `out`.

        `config` is a TOML file, or paper, small or smaller. `from_exports` imports a folder of
        exports and runs no model. The workers finish the experiment even if this call is
        interrupted, and the same call then writes the files. With `detach`, it only queues the
        runs. A run that is resumed keeps its priority, unless `priority` gives another.
        """
        from orchestrator.services.experiment import starting

        return starting.carry_out(
            self.lab,
            _config(config, name, models),
            path_of(out) if out else None,
            exports=path_of(from_exports) if from_exports else None,
            export=export,
            pool_heads=pool_heads,
            skip_failed=skip_failed,
            priority=priority,
            patience=patience,
            detach=detach,
        )

    def preview_experiment(
        self, config: Location, *, models: Names | None = None, name: str | None = None
    ) -> "list[Forecast]":
        """Estimate the jobs of each of an experiment's runs, and their time. Nothing is stored."""
        from orchestrator.services.experiment import starting

        return starting.forecast(self.lab, _config(config, name, models))

    def export(
        self, run: str, out: Location, *, text: bool = True, pool_heads: bool = False
    ) -> "Manifest":
        """Write a run as Parquet, to a new or empty folder. `pool_heads` needs `text=False`."""
        from orchestrator.services import exchanging

        return exchanging.export(self.lab, run, path_of(out), text, pool_heads)

    def import_run(self, folder: Location, name: str | None = None) -> "Imported":
        """Restore an exported run. Importing it again changes nothing."""
        from orchestrator.services import exchanging

        return exchanging.restore(self.lab, path_of(folder), name)

    def _plans(self, tasks: Names, options: dict[str, Any]) -> list[planning.Plan]:
        models: list[Any] = listed(options.pop("model", None)) or [None]
        seed, sample_seed = (listed(options.pop(one, None)) for one in ("seed", "sample_seed"))
        spec = spec_of("", options)
        return planning.plan_runs(self.lab, spec, listed(tasks), models, seed, sample_seed)

    def _previews(self, plans: list[planning.Plan]) -> list[RunPreview]:
        for notice in dict.fromkeys(notice for plan in plans for notice in plan.notices):
            self.lab.notify(notice)
        return [previewing.preview_run(self.lab.database, plan) for plan in plans]


def spec_of(task: str, options: Mapping[str, Any]) -> RunSpec:
    """From the arguments of `submit`, whose `rationales` may be a path or a data frame."""
    given = dict(options)
    encoding = given.pop("encoding", "utf-8")
    if given.get("rationales") is not None:
        given["rationales"] = rationale_files.read_rationales(given["rationales"], encoding)
    if isinstance(given.get("instances"), PathLike):  # A text is one id.
        given["instances"] = listing.read_instances(path_of(given["instances"]), encoding)
    return RunSpec(task, **given)


def _config(config: Location, name: str | None, models: Names | None) -> "Config":
    from orchestrator.services.experiment.config import read_config

    return read_config(fspath(path_of(config)), name, listed(models))
