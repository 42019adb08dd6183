"""A run's figures. Each is first a plain record, which is also its CSV, and is then drawn."""

from orchestrator.figures.catalogue import FIGURES, FigureKind, figure_kind, figures_of, render
from orchestrator.figures.record import MEDIA_TYPES, Record
from orchestrator.figures.source import Source

__all__ = [
    "FIGURES",
    "MEDIA_TYPES",
    "FigureKind",
    "Record",
    "Source",
    "figure_kind",
    "figures_of",
    "render",
]
