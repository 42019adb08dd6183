"""An experiment's folder: its tables, claims and figures, and the exports that they come from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrator.errors import IapError
from orchestrator.exchange.exporting import export_run
from orchestrator.exchange.importing import import_run
from orchestrator.lab import Lab
from orchestrator.reporting import tables
from orchestrator.reporting.claims import weigh_claims
from orchestrator.reporting.evidence import load_sample
from orchestrator.reporting.figures import Source, figures_of
from orchestrator.reporting.json_values import as_json
from orchestrator.reporting.reports import Report
from orchestrator.reporting.typesetting import claims_markdown
from orchestrator.services.experiment.config import Cell, Config
from orchestrator.services.experiment.exports import check_exports
from orchestrator.services.experiment.running import calibration_of, statuses
from orchestrator.services.plotting import draw_run, save


@dataclass(frozen=True)
class Written:
    reports: list[Report]
    claims: list[dict[str, Any]]  # each with its model
    summary: str  # Table 1 and the claims, as Markdown


def write_results(
    lab: Lab,
    cells: Sequence[Cell],
    ended: set[str],
    folder: Path,
    patience: float | None,
    scores: Sequence[str] = (),
) -> Written:
    """With no `patience`, no worker is asked for a token map."""
    sources = _sources(lab, cells, ended, scores)
    reports = [source.report for source in sources if not source.baseline]
    claims = {}
    for model, group in groupby(reports, lambda report: report.model):
        own = list(group)
        claims[model] = weigh_claims(own, [load_sample(lab.database, one.run) for one in own])
    rows = [{"model": model} | asdict(one) for model, own in claims.items() for one in own]
    texts = {
        "table-1.md": tables.markdown(reports),
        "table-1.tex": tables.latex(reports),
        "table-2.md": tables.markdown(reports, groups=True),
        "table-2.tex": tables.latex(reports, groups=True),
        "claims.md": "\n\n".join(claims_markdown(*pair) for pair in claims.items()),
        "claims.json": as_json(rows),
        "reports.json": as_json(reports),
    }
    save(folder, {name: f"{text}\n".encode() for name, text in texts.items()})
    _draw(lab, sources, folder / "figures", patience)
    return Written(reports, rows, f"{texts['table-1.md']}\n\n{texts['claims.md']}")


def _sources(
    lab: Lab, cells: Sequence[Cell], ended: set[str], scores: Sequence[str]
) -> list[Source]:
    """Of each cell's run that can be reported, followed by those of its baselines."""
    found, sources = statuses(lab, cells), []
    for cell in cells:
        status = found[cell.run]
        if not (status and status.done) or (cell.fit and cell.fit not in ended):
            continue
        rivals = [name for name in cell.baselines if name in ended]
        calibration = calibration_of(lab, cell)
        sources.append(
            Source(
                lab.database,
                cell.run,
                calibration=calibration,
                tuned=True,
                rivals=rivals,
                scores=scores,
            )
        )
        sources += (Source(lab.database, name) for name in rivals)
    if not sources:
        raise IapError("No run of the experiment can be reported yet, so nothing was written.")
    return sources


def _draw(lab: Lab, sources: Sequence[Source], folder: Path, patience: float | None) -> None:
    for source in sources:
        kinds = [
            one for one in figures_of(source) if patience is not None or one.name != "token-map"
        ]
        own = folder / source.run.name
        _, skipped = draw_run(lab, source, kinds, ["png", "pdf", "csv"], own, patience)
        for reason, names in skipped.items():
            lab.notify(f"Skipped {', '.join(names)} of {source.run.name}. {reason}")


def export_runs(lab: Lab, cells: Sequence[Cell], folder: Path, pool_heads: bool) -> None:
    """An earlier export of the same run is replaced, once the new one is whole."""
    for name in (run for cell in cells for run in cell.runs):
        export_run(
            lab.database, name, folder / name, has_text=False, pool_heads=pool_heads, overwrite=True
        )
    lab.notify(f"The exports are in {folder}. `--from {folder}` writes the same files from them.")


def import_runs(lab: Lab, config: Config, folder: Path) -> None:
    """All are checked against the config before any is imported."""
    check_exports(lab, config, folder)
    for name in (run for cell in config.cells() for run in cell.runs):
        import_run(lab.database, folder / name, name)
