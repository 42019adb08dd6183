"""Finding the baselines that belong beside a run, and loading runs so that they can be paired."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from orchestrator.answers.grading import PASS_MARK, Label
from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.errors import IapError
from orchestrator.selection import BASELINES, GradedRun, Search, StrategyResult
from orchestrator.store import baselines, exports, runs
from orchestrator.store.baselines import Baseline
from orchestrator.store.grids import GradedGrid, load_grid
from orchestrator.store.runs import Run

# Self-Discover has its own layout, and a recogniser's version changes no rationale.
_FREE_TO_DIFFER = ("layout", "recogniser")
_Side = tuple[GradedGrid, Search | None]


def instance_keys(graded: GradedGrid) -> list[Hashable]:
    """Ids alone could pair two tasks' unrelated rows."""
    return list(zip(graded.instances, graded.grid.questions.tolist(), strict=True))


def search_of(connection: Connection, baseline: Baseline | None) -> Search | None:
    if baseline is None:
        return None
    method = Opro if baseline.method == Opro.name else SelfDiscover
    return Search(
        *(baseline.name, baseline.method, len(baseline.training_ids)),
        *(baseline.search_jobs, baseline.search_tokens, baseline.search_seconds),
        found_nothing=method.found_nothing(
            baselines.read_log(connection, baseline), baseline.prompt or ""
        ),
    )


def pairable(graded: GradedGrid, search: Search | None) -> GradedRun:
    return GradedRun(graded.grid, graded.correct, graded.labelled, instance_keys(graded), search)


def side_by_side(first: _Side, second: _Side) -> tuple[GradedRun, GradedRun]:
    """A baseline beside a plain run is graded by that run's labels, as in its report."""

    def beside(graded: GradedGrid, search: Search | None, other: _Side) -> GradedRun:
        if search and not other[1]:
            graded = _regraded(graded, _labels(graded) | _labels(other[0]))
        return pairable(graded, search)

    return beside(*first, second), beside(*second, first)


def find_rivals(
    connection: Connection, run: Run, labels: GradedGrid, names: Sequence[str] | None
) -> tuple[list[GradedRun], list[str]]:
    """The named baselines, with notices. Without names: for each method, of the baselines with
    the run's model, task and settings, the one that has answered most of its questions.

    They are graded by the run's own `labels`, which a rescore may have corrected.
    """
    if names is None:
        found = [one for one in baselines.list_baselines(connection) if one.task == run.task]
        found = [one for one in found if not one.searching]
    else:
        found = [baselines.get_baseline(connection, name) for name in dict.fromkeys(names)]
        if len({one.method for one in found}) < len(found):
            raise IapError("A report has one row for each method. Name one baseline of each.")
    if not found:
        return [], []
    accepted = _labels(labels)
    found.sort(key=lambda one: exports.is_imported(connection, one.name))
    best: dict[str, tuple[int, GradedRun, list[str]]] = {}
    for baseline in found:  # The lab's own and then the newest come first, which settles a tie.
        own = runs.get_run(connection, baseline.name)
        differing = _differences(run, own)
        if names is None and (differing or own.split != run.split):
            continue
        graded = load_grid(connection, own)
        rival = pairable(_regraded(graded, accepted), search_of(connection, baseline))
        shared = len(rival.rows())
        notices = [f"Baseline {own.name} differs from this run in its {', '.join(differing)}."]
        notices *= bool(differing)
        if len(graded.grid) < own.instances:
            notices.append(
                f"Baseline {own.name} is unfinished. Short answers finish first, so its figures "
                "may be biased."
            )
        if (names or shared) and (baseline.method not in best or shared > best[baseline.method][0]):
            best[baseline.method] = shared, rival, notices
    chosen = [best[method] for method in BASELINES if method in best]
    return [rival for _, rival, _ in chosen], [one for *_, notices in chosen for one in notices]


def search_notes(results: Sequence[StrategyResult]) -> Iterator[str]:
    for one in results:
        if search := one.search:
            yield (
                f"{one.name} is baseline {search.baseline}, graded on {one.questions:,} questions "
                "that it was not trained on. Its cost includes that of its search, which is "
                f"divided among those questions: {search.jobs:,} jobs, {search.tokens:,} tokens "
                f"and {search.seconds:,.0f} s."
            )
        if search and search.found_nothing:
            yield (
                f"The search of {search.baseline} found nothing, as {search.found_nothing}. "
                f"Its row does not show what {one.name} can do."
            )


def contrasts(first: Run, second: Run) -> list[str]:
    """A notice of all that two runs were given differently, if there is anything."""

    def aspects(one: Run) -> dict[str, object]:
        model = one.model
        return {
            "task": one.task,
            "model": f"{model.name}@{model.revision[:12]}",
            "dtype": model.dtype,
            "method version": model.method,
            "prompts": ",".join(map(str, one.prompt_ids)),
            "samples": one.samples,
            **one.settings,
        }

    ours, theirs = aspects(first), aspects(second)
    differing = [
        f"{name} ({ours.get(name, 'the default')} against {theirs.get(name, 'the default')})"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    notice = f"Runs {first.name} and {second.name} differ in their {', '.join(differing)}."
    if set(first.prompt_ids) != set(second.prompt_ids):
        notice += " A strategy of the same name thus chooses among other prompts in each."
    return [notice] if differing else []


def _labels(graded: GradedGrid) -> dict[Hashable, Label]:
    return dict(zip(instance_keys(graded), graded.labels, strict=True))


def _regraded(graded: GradedGrid, labels: Mapping[Hashable, Label]) -> GradedGrid:
    """A baseline's one prompt, by another run's labels. A question that it lacks has none."""
    correct, labelled = graded.correct.copy(), np.zeros(len(graded.grid), dtype=bool)
    for row, key in enumerate(instance_keys(graded)):
        label = labels.get(key, Label(()))
        labelled[row] = bool(label.accepted)
        if label != graded.labels[row]:
            correct[row] = label.credit(graded.answer_at(row, 0)) >= PASS_MARK
    return replace(graded, correct=correct, labelled=labelled)


def _differences(run: Run, other: Run) -> list[str]:
    def aspects(one: Run) -> dict[str, object]:
        model = {"model": one.model.revision, "dtype": one.model.dtype, "method": one.model.method}
        return model | {k: v for k, v in one.settings.items() if k not in _FREE_TO_DIFFER}

    ours, theirs = aspects(run), aspects(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
