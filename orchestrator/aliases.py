"""The paths that modules had in earlier releases. The project's own code never uses them.

An old path gives the very module that took its place. A name that has left a module is found in
its new home.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Each line has an old module, and then the modules that hold its names now. The first of those
# takes its place, along with any modules inside it, unless it is `.`, which means that it stays.
# `Old=New` is a name that has changed. A path without a package of ours is in `orchestrator`.
_TABLE = """
analysis                  exchange
analysis.reference        reporting.schema_reference
baselines.adopting        services.baseline.adopting
baselines.driving         services.baseline.driving
baselines.planning        services.baseline.planning
baselines.searching       services.baseline.searching
broker                    dispatch.broker
dispatch.following        services.following
dispatch.identity         identity models
dispatch.managing         services.managing
dispatch.methods          store.calibrations
dispatch.models           models.files
dispatch.own_tasks        services.own_tasks
dispatch.planning         services.planning spec prompts.choosing RunRequest=RunSpec
dispatch.prompts          services.own_prompts
dispatch.rereading        services.rereading
dispatch.rescoring        services.rescoring
dispatch.submitting       services.submitting services.managing
dispatch.token_maps       services.token_maps
durations                 wording
experiment                services.experiment
experiment.claims         reporting.claims
experiment.estimating     services.experiment.estimating Estimate=Forecast
experiment.measures       reporting.evidence Measure=Finding
figures                   reporting.figures
figures.catalogue         reporting.figures.kinds
figures.means             reporting.figures.means Estimate=Band
health                    services.health
metrics                   selector.metrics
paper                     prompts.paper reporting.claims
selection.catalogue       selection.strategies selection.registry selection
selection.learning        selection.strategies.learned
selection.rules           . selection.strategies.controls selection.strategies.learned
selection.rules           . selection.strategies.iap selection.strategies.votes
selection.strategies      . selection.deciding
selection.tuning          selection.strategies.tuned
selector.asking           services.asking
selector.calibrating      services.calibrating
selector.client           iapctl.client
selector.launching        services.planning
selector.questions        tasks.posing
selector.reports          reporting.reports services.comparing
selector.rivals           reporting.rivals
selector.selecting        services.selecting
spreadsheets              escaping
store.selections          . Method=StrategySpec
tasks.catalog             tasks.builtin
tasks.texts               prompts.texts
cli.claims_table          reporting.typesetting
cli.experiment_files      services.experiment.writing
cli.paper_table           reporting.tables reporting.typesetting
cli.signals               cli.options
workers.engine.decoder    workers.engine.generators.decoder
workers.engine.decoding   workers.engine.generators.decoding
workers.engine.drafts     workers.engine.cpu.drafts
workers.engine.flows      workers.engine.measures.flows
workers.engine.free_text  workers.engine.generators.rationale
workers.engine.linear     workers.engine.cpu.linear
workers.engine.lookup     workers.engine.generators.decoding
workers.engine.rationale  workers.engine.generators.rationale
workers.engine.saliency   workers.engine.measures.flows
workers.engine.sampling   workers.engine.generators.sampling
workers.engine.target     workers.engine.measures.target workers.engine.measures.reading
"""


def _full(path: str) -> str:
    return path if path.startswith((".", "cli.", "iapctl.", "workers.")) else f"orchestrator.{path}"


MOVED: dict[str, list[str]] = {}
for _old, *_words in map(str.split, _TABLE.strip().splitlines()):
    MOVED.setdefault(_full(_old), []).extend(one if "=" in one else _full(one) for one in _words)


def _add_old_names(module: ModuleType, words: Sequence[str]) -> None:
    renamed = dict(word.split("=") for word in words if "=" in word)
    homes = [word.strip(".") or module.__name__ for word in words if "=" not in word]

    def find(name: str) -> Any:
        for home in () if name.startswith("__") else homes:
            if (wanted := renamed.get(name, name)) in (names := vars(import_module(home))):
                return names[wanted]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    if renamed or len(homes) > 1:
        vars(module)["__getattr__"] = find


class _Staying(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module, MOVED[self.name])


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        old = name
        while old and old not in MOVED:
            old = old.rpartition(".")[0]
        if not old or (MOVED[old][0] == "." and old != name):
            return None
        if MOVED[old][0] != ".":
            words = MOVED[old] if old == name else [MOVED[old][0] + name.removeprefix(old)]
            return ModuleSpec(name, self, loader_state=words)  # type: ignore[arg-type]
        if (found := PathFinder.find_spec(name, path)) and found.origin:
            found.loader = _Staying(name, found.origin)
        return found

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: Any) -> None:
        words = stand_in.__spec__.loader_state
        sys.modules[stand_in.__name__] = module = import_module(words[0])
        _add_old_names(module, words)


def install() -> None:
    sys.meta_path.insert(0, _Finder())
