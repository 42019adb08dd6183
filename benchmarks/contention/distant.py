"""The stand-in for a worker whose results are not to be counted with the others'."""

from dataclasses import replace

from benchmarks import standin
from orchestrator.models import Model
from orchestrator.settings import Settings
from workers.loader import Loaded, Progress
from workers.options import WorkerOptions

LOADER = "benchmarks.contention.distant:load"
ENVIRONMENT = "distant"


def load(model: Model, options: WorkerOptions, settings: Settings, progress: Progress) -> Loaded:
    return replace(standin.load(model, options, settings, progress), environment=ENVIRONMENT)
