"""Exporting and importing a run, and telling the user what came of it."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.exchange.exporting import export_run
from orchestrator.exchange.importing import Imported, import_run
from orchestrator.exchange.manifest import Manifest
from orchestrator.lab import Lab
from orchestrator.wording import counted


def export(lab: Lab, run: str, folder: Path, has_text: bool, pool_heads: bool) -> Manifest:
    manifest = export_run(lab.database, run, folder, has_text, pool_heads)
    megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    results = counted(manifest.done, "result")
    lab.notify(f"Exported {results} of run {run} to {folder} ({megabytes:,.2f} MB).")
    if missing := manifest.items - manifest.done:
        lab.notify(f"The run is unfinished: {counted(missing, 'item')} had no result.")
    return manifest


def restore(lab: Lab, folder: Path, name: str | None) -> Imported:
    imported = import_run(lab.database, folder, name)
    if imported.repeated:
        lab.notify(f"Run {imported.run.name} already has everything in {folder}. Nothing changed.")
    else:
        _describe(imported, lab.notify)
    return imported


def _describe(imported: Imported, say: Callable[[str], None]) -> None:
    run, manifest = imported.run, imported.manifest
    results = f"{counted(imported.added, 'result')} added, {imported.shared:,} already here"
    say(f"Imported run {run.name}: {results}.")
    if imported.differing:
        say(
            f"This lab has another result for {counted(imported.differing, 'job')}. Only the "
            "imported run uses the imported ones."
        )
    for theirs, ours in zip(manifest.prompts, run.prompt_ids, strict=True):
        if theirs.id != ours:
            say(f"The export's prompt {theirs.id} is prompt {ours} here.")
    if not manifest.has_text:
        say("It has no text, so no other run will reuse its results.")
    if missing := manifest.items - manifest.done:
        remedy = (
            f"`iapctl retry {run.name}` runs them" if manifest.has_text else "They are left out"
        )
        say(f"The export has {counted(missing, 'item')} without a result. {remedy}.")
    elif run.growing:
        say(f"The live run has unfinished questions. `iapctl retry {run.name}` continues them.")
    if command := manifest.submit_command(run.prompt_ids, imported.calibration):
        say(f"To submit the same run: {command}")
