"""Reading a run's results."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from orchestrator.candidates import Candidate
from orchestrator.errors import IapError, NotFound
from orchestrator.store import selections
from orchestrator.store.database import run as execute
from orchestrator.store.database import storable
from orchestrator.store.measures import read_measures
from orchestrator.store.runs import Run


@dataclass(frozen=True)
class PromptResult:
    """One item of a run. Until its job is done, only the first four fields are set.

    `state` is queued, assigned, done or failed. An item that is waiting in a paused or cancelled
    run has the run's state instead.
    """

    prompt_id: int
    prompt: str
    state: str
    error: str | None
    job_id: int | None
    answer: str | None
    correct: bool | None
    stop_reason: str | None
    answer_logprob: float | None
    i_qp: float | None
    i_qr: float | None
    i_pr: float | None
    score: float | None
    rationale: str | None
    output: str | None
    sample: int = 0
    measures: dict[str, Any] = field(default_factory=dict)  # other than flows: numbers, or lists

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.prompt_id, self.sample)


@dataclass(frozen=True)
class QuestionResults:
    run: str
    instance_id: str
    question: str
    gold: str | None
    prompts: list[PromptResult]
    choice: selections.StoredChoice | None  # a live run's, once the question is settled


@dataclass(frozen=True)
class UnparsedJob:
    instance_id: str
    prompt_id: int
    job_id: int
    stop_reason: str
    output: str  # empty in a run that was imported without text
    sample: int = 0


def _find_instance(connection: Connection, run: Run, instance: str) -> Any:
    """By its id, or else by a start that only one id has."""
    found = execute(
        connection,
        """
        SELECT n.id, n.name, q.text, n.gold FROM ledger.instances n
        JOIN ledger.questions q ON q.id = n.question_id
        WHERE n.id IN (SELECT instance_id FROM ledger.items WHERE run_id = :run)
          AND starts_with(n.name, :name)
        ORDER BY n.name <> :name, n.name LIMIT 4
        """,
        run=run.id,
        name=storable(instance),
    ).all()
    if not found:
        raise NotFound(
            f"Run {run.name!r} has no instance {instance!r}. "
            f"`iapctl show {run.name}` lists its instances."
        )
    if len(found) > 1 and found[0].name != instance:
        raise IapError(
            f"Several instances of run {run.name!r} start with {instance!r}, such as "
            f"{', '.join(repr(one.name) for one in found)}. Give more of the id."
        )
    return found[0]


def load_question(connection: Connection, run: Run, instance: str) -> QuestionResults:
    found = _find_instance(connection, run, instance)
    rows = execute(
        connection,
        """
        SELECT p.id, p.text,
               CASE WHEN j.state IN ('done', 'failed') OR :state = 'active'
                    THEN CAST(j.state AS text) ELSE :state END,
               CASE WHEN j.state = 'failed' THEN j.error END, r.job_id,
               r.answer, r.correct, r.stop_reason, r.answer_logprob, r.i_qp, r.i_qr, r.i_pr,
               r.score, r.rationale, r.output,
               i.position % :width / :prompts
        FROM ledger.items i
        LEFT JOIN ledger.measurings m USING (run_id, position)
        JOIN ledger.jobs j ON j.id = coalesce(m.job_id, i.job_id)
        JOIN ledger.prompts p ON p.id = j.prompt_id
        LEFT JOIN public.results r ON (r.run, r.instance_id, r.job_id) = (:name, :instance, j.id)
        WHERE i.run_id = :run AND i.instance_id = :id ORDER BY i.position
        """,
        run=run.id,
        name=run.name,
        state=run.state,
        instance=found.name,
        id=found.id,
        width=len(run.candidates),
        prompts=len(run.prompt_ids),
    )
    prompts = [PromptResult(*row) for row in rows]
    measured = read_measures(connection, run, (one.job_id for one in prompts if one.job_id))
    for one in prompts:
        own = measured.get(one.job_id or 0, {})
        one.measures.update({name: each.values.tolist() for name, each in own.items()})
    live = selections.live_selection(connection, run.id)
    chosen = selections.list_choices(connection, live.id, instance=found.name) if live else []
    choice = chosen[0] if chosen else None
    return QuestionResults(run.name, found.name, found.text, found.gold, prompts, choice)


def list_unparsed(connection: Connection, run: Run) -> list[UnparsedJob]:
    rows = execute(
        connection,
        """
        SELECT n.name, j.prompt_id, j.id, o.stop_reason, coalesce(x.output, ''), j.sample
        FROM ledger.items i
        JOIN ledger.outputs o ON o.job_id = i.job_id
        JOIN ledger.jobs j ON j.id = i.job_id
        LEFT JOIN ledger.texts x ON x.job_id = i.job_id
        JOIN ledger.instances n ON n.id = i.instance_id
        WHERE i.run_id = :run AND coalesce(i.answer, o.answer) IS NULL
        ORDER BY i.position
        """,
        run=run.id,
    )
    return [UnparsedJob(*row) for row in rows]


@dataclass(frozen=True)
class QuestionSummary:
    instance_id: str
    gold: str | None
    finished: int  # prompts
    right: int
    question: str


def list_questions(
    connection: Connection, run: Run, offset: int = 0, limit: int | None = None
) -> list[QuestionSummary]:
    rows = execute(
        connection,
        """
        SELECT n.name, n.gold, count(o.job_id),
               count(*) FILTER (WHERE ledger.correct(n, coalesce(i.answer, o.answer))), q.text
        FROM ledger.items i
        JOIN ledger.instances n ON n.id = i.instance_id
        JOIN ledger.questions q ON q.id = n.question_id
        LEFT JOIN ledger.outputs o ON o.job_id = i.job_id
        WHERE i.run_id = :run GROUP BY n.id, q.id ORDER BY min(i.position)
        OFFSET :offset LIMIT :limit
        """,
        run=run.id,
        offset=offset,
        limit=limit,
    )
    return [QuestionSummary(*row) for row in rows]
