"""Whether a folder of exports holds the experiment that a config describes."""

from pathlib import Path

from orchestrator.errors import IapError, NotFound
from orchestrator.exchange.manifest import NO_TEXT, Manifest, read_manifest
from orchestrator.lab import Lab
from orchestrator.options import declared
from orchestrator.services import listing
from orchestrator.services.experiment.config import Cell, Config
from orchestrator.spec import JobSettings, distinct_ids
from orchestrator.store import calibrations, runs
from orchestrator.store.listed import fitted_within

_REMEDY = "Give the folder that --export wrote, with the same config, --name and --model."


def check_exports(lab: Lab, config: Config, folder: Path) -> None:
    for cell in config.cells():
        for name in cell.runs:
            if not (folder / name).is_dir():
                raise NotFound(f"{folder} has no export {name}. {_REMEDY}")
            found = read_manifest(folder / name)
            _check_run(lab, config, cell, name, found)
            if name == cell.fit:
                _check_calibration(lab, cell, name, found)


def _check_run(lab: Lab, config: Config, cell: Cell, name: str, found: Manifest) -> None:
    config = config.for_baselines() if name in cell.baselines else config
    own = cell.config
    size = own.calibrate if name == cell.fit else own.instances or own.limit
    limit = size if isinstance(size, int) else None
    listed = listing.digest(distinct_ids("instances", size)) if isinstance(size, tuple) else None
    aspects = {
        "task": found.task and found.task.name == cell.task.partition("@")[0],
        "seed": found.seed == config.seed,
        "number of samples": found.samples == config.samples,
        "list of questions": (found.listed and found.listed.digest) == listed,
        "size": found.instances <= (limit or found.instances),
    }
    # Self-Discover has a layout of its own, and a config may leave the layout to the model.
    wanted = config.stored(usual_layout="")
    if found.settings.get("thinking") == "off":  # A model's template may have decided that too.
        wanted.setdefault("thinking", "off")
    for setting in declared(JobSettings).keys() - {"layout"}:
        aspects[setting] = found.settings.get(setting) == wanted.get(setting)
    if differing := [aspect for aspect, same in aspects.items() if not same]:
        raise IapError(f"The export {name} has another {' and '.join(differing)}. {_REMEDY}")
    if limit and found.instances < limit and not found.baseline:
        lab.notify(
            f"The export {name} has {found.instances:,} questions, and the config {limit:,}."
        )


def _check_calibration(lab: Lab, cell: Cell, name: str, found: Manifest) -> None:
    """A calibration outlives its run, and the tables would use any that has this name."""
    assert found.task, "the export has the cell's task"
    texts = [prompt.text for prompt in found.prompts]
    settings = calibrations.with_samples(found.settings, found.samples)
    wanted = (name, found.model, settings, found.seed, texts)
    with lab.database.snapshot() as connection:
        stored = calibrations.list_calibrations(connection, name)
        has_run = bool(runs.list_runs(connection, name))  # The import refuses a different one.
        ids = cell.config.calibrate
        within = not isinstance(ids, tuple) or fitted_within(connection, name, [*map(str, ids)])
    for old in stored:
        same = (old.run, old.model, old.settings, old.seed, old.prompts) == wanted and within
        versions = {
            str(one).removesuffix(NO_TEXT) for one in (old.task_version, found.task.version)
        }
        if not (same and len(versions) == 1 and (has_run or old.questions == found.instances)):
            raise IapError(
                f"There is already a calibration named {name!r}, of another experiment, and "
                "calibrations never change. Import into another database, such as a new IAP_HOME's."
            )
