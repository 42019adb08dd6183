"""A run's results as the arrays that selection works on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from orchestrator.answers.grading import PASS_MARK, Label
from orchestrator.errors import IapError
from orchestrator.measures import FLOWS
from orchestrator.selection import Grid
from orchestrator.selection.grid import Bools, Floats, Ints, Reals
from orchestrator.store import baselines, catalogue, exports, found_prompts, scores
from orchestrator.store.arrays import Flows, read_flows
from orchestrator.store.database import array_literal
from orchestrator.store.database import run as execute
from orchestrator.store.grades import Grades, find_grades
from orchestrator.store.measures import read_measures
from orchestrator.store.runs import Run

# The fields of a grid that are large, and loaded only when named.
ALL_FLOWS = frozenset({"layer_flows", "head_flows"})
_SUREST = -1e-7  # a log-probability in float32 cannot be nearer to 0
_NUMBERS = {
    "logprob": "o.answer_logprob",
    "log_odds": "o.log_odds",
    "i_qp": "o.odds_qp * o.doubt",
    "i_qr": "o.odds_qr * o.doubt",
    "i_pr": "o.odds_pr * o.doubt",
    "tokens": "o.generated_tokens",
    "seconds": "o.seconds",
    "saliency_seconds": "coalesce(o.saliency_seconds, 0)",
    "length": "o.answer_step - o.r_start",
    "mean_logprob": "o.mean_logprob",
    "min_logprob": "o.min_logprob",
    "question_length": "o.q_end - o.q_start",
    "prompt_length": "o.p_end - o.p_start",
}


@dataclass(frozen=True, eq=False)
class GradedGrid:
    """A run's questions. Selection gets the `grid` alone, which holds no label."""

    grid: Grid
    instances: list[str]
    instance_ids: Ints  # [N], the ledger's
    positions: Ints  # [N], of each question's first item
    job_ids: Ints  # [N, P]; -1 where there is no result
    answers: list[str]  # the text of each of the grid's codes
    correct: Bools  # [N, P]
    labelled: Bools  # [N]; false too where `trained_on`, so that nothing grades or fits on those
    # [N]: a search found one of the run's prompts on this question
    trained_on: Bools = field(default_factory=lambda: np.zeros(0, dtype=bool))
    labels: Sequence[Label] = ()  # [N]
    # [N, P], the code of each job's own answer. In the grid, equivalent formulas share one.
    stated: Ints = field(default_factory=lambda: np.zeros((0, 0), dtype=np.int64))
    f1: Floats | None = None  # [N, P], each job's credit, if some question is graded by token F1

    @property
    def accepted(self) -> list[Sequence[str] | None]:
        """[N], the answers that count as right."""
        return [label.accepted or None for label in self.labels]

    def answer_at(self, row: int, column: int) -> str | None:
        code = self.stated[row, column]
        return self.answers[code] if code >= 0 else None

    @property
    def finished(self) -> Bools:
        """[N, P]"""
        return self.job_ids >= 0


def load_grid(
    connection: Connection,
    run: Run,
    fields: Collection[str] = (),
    *,
    partial: bool = False,
    positions: Sequence[int] | None = None,
    by: str | None = None,
) -> GradedGrid:
    """The questions for which every candidate of the run has a result, in the run's order.

    `fields` may name "layer_flows" and "head_flows", and measures that are more than one number.
    With `partial`, one result is enough for a question to be there. `positions` limits the items
    that are read. `by` names a column of metadata to stand in place of the subjects.
    The run's own scores are among the grid's `measures`, and have no time.
    """
    some = "" if positions is None else "AND i.position = ANY (CAST(:positions AS integer[]))"
    rows = execute(
        connection,
        f"""
        SELECT i.position, i.instance_id, i.job_id, coalesce(i.answer, o.answer),
               o.stop_reason, {", ".join(_NUMBERS.values())}
        FROM ledger.measured_items i JOIN ledger.outputs o ON o.job_id = i.job_id
        WHERE i.run_id = :run {some}
        """,
        run=run.id,
        positions=list(positions or ()),
    ).all()
    columns = list(zip(*rows, strict=True)) or [()] * (5 + len(_NUMBERS))
    places, instances, jobs, answers, stops, *numbers = columns
    instance_ids, starts, cells = _arrange(len(run.candidates), places, instances, partial)

    def table(values: Sequence[Any], missing: Any) -> NDArray[Any]:
        # A cell with no result is -1, which is the place of `missing`. None becomes NaN.
        arranged: NDArray[Any] = np.array([*values, missing], dtype=type(missing))[cells]
        return arranged

    texts = sorted(set(answers) - {None})
    code_of = {None: -1} | {text: code for code, text in enumerate(texts)}
    codes = table([code_of[answer] for answer in answers], -1)
    job_ids = table(jobs, -1)
    tables = {name: table(values, np.nan) for name, values in zip(_NUMBERS, numbers, strict=True)}
    paper_flows = np.stack([tables.pop(name) for name in ("i_qp", "i_qr", "i_pr")], axis=2)
    question, prompt = tables.pop("question_length"), tables.pop("prompt_length")
    rationale = tables["length"]
    block_sizes = np.stack([prompt * question, rationale * question, rationale * prompt], axis=2)
    block_sizes[codes < 0] = np.nan
    if FLOWS not in run.measures:  # Other runs may have measured some of its jobs, but not all.
        paper_flows[:], fields = np.nan, set(fields) - ALL_FLOWS
        logprob = np.minimum(tables["logprob"], _SUREST)
        tables["log_odds"] = logprob - np.log(-np.expm1(logprob))
    by_head = "head_flows" in fields and not heads_are_pooled(connection, run)
    questions = _questions(connection, instance_ids, by)
    labels = [Label(one.accepted or (), one.grader) for one in questions]
    credit, ballots = _grade(connection, run, instance_ids, labels, codes, texts)
    by_id = catalogue.get_prompts(connection, run.prompt_ids)
    measures, measure_seconds = _measures(connection, run, job_ids, fields)
    for name, values in scores.read_values(connection, run, positions).items():
        measures[name] = table([values.get(place) for place in places], np.nan)
    grid = Grid(
        prompt_ids=run.prompt_ids,
        questions=np.array([one.code for one in questions], dtype=np.int64),
        answers=ballots,
        flows=paper_flows,
        layer_flows=_flows(connection, job_ids, "layer") if ALL_FLOWS & set(fields) else None,
        head_flows=_flows(connection, job_ids, "head") if by_head else None,
        triggered=table([stop != "answer" for stop in stops], False),
        truncated=table([stop in ("budget", "context") for stop in stops], False),
        subjects=np.array([one.subject for one in questions], dtype=object),
        prompt_groups=tuple(by_id[prompt].group for prompt in run.prompt_ids),
        origin=None,
        samples=run.samples,
        measures=measures,
        measure_seconds=measure_seconds,
        block_sizes=block_sizes,
        **tables,
    )
    trained_on = _trained_on(connection, run, grid.questions)
    has_label = np.array([one.accepted is not None for one in questions], dtype=bool)
    return GradedGrid(
        grid=grid,
        instances=[one.name for one in questions],
        instance_ids=instance_ids,
        positions=starts,
        job_ids=job_ids,
        answers=texts,
        correct=credit >= PASS_MARK,
        labelled=has_label & ~trained_on,
        trained_on=trained_on,
        labels=labels,
        stated=codes,
        f1=credit if any(one.grader == "f1" for one in labels) else None,
    )


def _grade(
    connection: Connection,
    run: Run,
    instance_ids: Ints,
    labels: Sequence[Label],
    codes: Ints,
    texts: Sequence[str],
) -> tuple[Floats, Ints]:
    """Each job's credit [N, P], and the code of the answer that it votes for [N, P]."""
    code_of = {text: code for code, text in enumerate(texts)}
    inexact = {
        instance: {texts[code] for code in own if code >= 0}
        for instance, label, own in zip(instance_ids.tolist(), labels, codes, strict=True)
        if label.grader != "exact"
    }
    grades = find_grades(connection, run.id, inexact) if inexact else Grades({}, {})
    credit, ballots = np.zeros(codes.shape), codes.copy()
    for row, (instance, label) in enumerate(zip(instance_ids.tolist(), labels, strict=True)):
        for text, value in grades.credits.get(instance, dict.fromkeys(label.accepted, 1)).items():
            if text in code_of:
                credit[row, codes[row] == code_of[text]] = value
        for text, ballot in grades.ballots.get(instance, {}).items():
            ballots[row, codes[row] == code_of[text]] = code_of[ballot]
    return credit, ballots


def _trained_on(connection: Connection, run: Run, questions: Ints) -> Bools:
    """A baseline's run lacks its training questions, and owes nothing to another search's."""
    codes = found_prompts.training_codes(connection, run.prompt_ids)
    if not codes or baselines.baseline_of(connection, run):
        return np.zeros(len(questions), dtype=bool)
    return np.isin(questions, np.concatenate(list(codes.values())))


def _arrange(
    width: int, places: Sequence[int], instances: Sequence[int], partial: bool
) -> tuple[Ints, Ints, Ints]:
    """The questions' instances and first positions [N], and each cell's input row [N, P]."""
    index, column = np.divmod(np.array(places, dtype=np.int64), width)
    indices, first, row = np.unique(index, return_index=True, return_inverse=True)
    cells = np.full((len(indices), width), -1)
    cells[row, column] = np.arange(len(row))
    kept = partial | (cells >= 0).all(axis=1)
    return np.array(instances, dtype=np.int64)[first][kept], indices[kept] * width, cells[kept]


def _measures(
    connection: Connection, run: Run, job_ids: Ints, fields: Collection[str]
) -> tuple[dict[str, Reals], dict[str, Reals]]:
    """By name, the values [N, P, ...], NaN where a job has none, and their seconds [N, P]."""
    values: dict[str, Reals] = {}
    seconds: dict[str, Reals] = {}
    stored = read_measures(connection, run, job_ids.ravel().tolist(), fields)
    for cell, job_id in np.ndenumerate(job_ids) if stored else ():
        for name, one in stored.get(int(job_id), {}).items():
            if name not in values:
                values[name] = np.full(job_ids.shape + one.values.shape, np.nan, np.float32)
                seconds[name] = np.zeros(job_ids.shape)
            if values[name][cell].shape != one.values.shape:
                raise IapError(f"The measure {name} must have one shape for all of a run's jobs.")
            values[name][cell], seconds[name][cell] = one.values, one.seconds
    return values, seconds


def _questions(connection: Connection, instance_ids: Ints, by: str | None) -> Sequence[Any]:
    return execute(
        connection,
        """
        SELECT n.name, n.accepted, n.grader,
               CASE WHEN :by IS NULL THEN n.subject ELSE n.metadata ->> :by END AS subject,
               CAST(CAST('x' || encode(substr(q.digest, 1, 7), 'hex') AS bit(56)) AS bigint) AS code
        FROM unnest(CAST(:ids AS bigint[])) WITH ORDINALITY AS given (id, place)
        JOIN ledger.instances n ON n.id = given.id
        JOIN ledger.questions q ON q.id = n.question_id
        ORDER BY place
        """,
        ids=array_literal(instance_ids.tolist()),
        by=by,
    ).all()


def _flows(connection: Connection, job_ids: Ints, by: Literal["layer", "head"]) -> Flows | None:
    """[N, P, L, 3] or [N, P, L, H, 3], NaN for a job without flows. None if no job has any."""
    cells_of: dict[int, list[int]] = {}  # identical questions share their jobs
    for cell, job_id in enumerate(job_ids.ravel().tolist()):
        cells_of.setdefault(job_id, []).append(cell)
    filled: Flows | None = None

    def take(job_id: int, flows: Flows) -> None:
        nonlocal filled
        if filled is None:
            filled = np.empty((job_ids.size, *flows.shape), dtype=np.float32)
        for cell in cells_of.pop(job_id):
            filled[cell] = flows

    read_flows(connection, list(cells_of), by, take)
    if filled is None:
        return None
    filled[[cell for cells in cells_of.values() for cell in cells]] = np.nan
    return filled.reshape(*job_ids.shape, *filled.shape[1:])


def layer_count(connection: Connection, run: Run) -> int:
    """Of the run's model; 0 until one of its jobs has flows."""
    query = """
        SELECT cardinality(f.layer_qp) FROM ledger.items i
        JOIN ledger.flows f ON f.job_id = i.job_id WHERE i.run_id = :run LIMIT 1
    """
    return int(execute(connection, query, run=run.id).scalar() or 0)


def heads_are_pooled(connection: Connection, run: Run) -> bool:
    """Only an export without text can be pooled, and it stores each layer's mean as one head."""
    return not exports.has_text(connection, run) and exports.heads_of(connection, run) == 1


def require_heads(connection: Connection, run: Run, remedy: str) -> None:
    if heads_are_pooled(connection, run):
        raise IapError(
            f"Run {run.name!r} was imported with its heads pooled, so it has each layer's mean "
            f"and no single heads. {remedy}"
        )


def metadata_columns(connection: Connection, run: Run) -> list[str]:
    query = """
        SELECT DISTINCT jsonb_object_keys(metadata) FROM ledger.instances
        WHERE id IN (SELECT instance_id FROM ledger.items WHERE run_id = :run) ORDER BY 1
    """
    return list(execute(connection, query, run=run.id).scalars())
