"""Token maps: the saliency between every two tokens of a stored job."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from orchestrator.errors import IapError, NotFound
from orchestrator.store.database import run, storable

_FLOAT32 = "<f4"


@dataclass(frozen=True, eq=False)
class StoredMap:
    job_id: int  # the job that is mapped
    pieces: Sequence[str]  # the text of each token before its answer step
    saliency: NDArray[np.float32]  # [query, key]: of the log-odds, the mean over layers and heads


@dataclass(frozen=True)
class MappedJob:
    """A stored job that can be mapped, as an item of some run."""

    job_id: int
    model_id: int
    instance_id: int
    instance: str
    question_id: int
    prompt_id: int
    answer: str
    correct: bool | None
    doubt: float | None  # 1 - p; None for a job that was run without saliency
    q_start: int
    q_end: int
    p_start: int
    p_end: int
    r_start: int


def get_mappable(connection: Connection, job_id: int, run_name: str | None = None) -> MappedJob:
    """The job as the named run has it, or else as any run does."""
    row = run(
        connection,
        """
        SELECT j.id, r.model_id, n.id, n.name, j.question_id, j.prompt_id,
               coalesce(i.answer, o.answer) AS answer,
               ledger.correct(n, coalesce(i.answer, o.answer)), o.doubt,
               o.q_start, o.q_end, o.p_start, o.p_end, o.r_start,
               EXISTS (SELECT FROM ledger.texts WHERE job_id = j.id) AS has_text
        FROM ledger.items i
        JOIN ledger.runs r ON r.id = i.run_id
        JOIN ledger.jobs j ON j.id = i.job_id
        JOIN ledger.outputs o ON o.job_id = i.job_id
        JOIN ledger.instances n ON n.id = i.instance_id
        WHERE i.job_id = :job AND (:run IS NULL OR r.name = :run)
        ORDER BY r.id DESC, i.position LIMIT 1
        """,
        job=job_id,
        run=run_name,
    ).one_or_none()
    if row is None:
        holder = "No run has a" if run_name is None else f"Run {run_name!r} has no"
        raise NotFound(f"{holder} finished job {job_id}. The view `results` lists the job ids.")
    if not row.has_text:
        raise IapError(
            f"Job {job_id} was imported without its text, so it has no tokens to map. "
            "Import an export that was made without --no-text."
        )
    if row.answer is None:
        raise IapError(
            f"Job {job_id} gave no recognisable answer, so it has no answer step to take "
            "saliency from. Choose another job."
        )
    return MappedJob(*row[:-1])


def has_map(connection: Connection, job_id: int) -> bool:
    query = "SELECT EXISTS (SELECT FROM ledger.token_maps WHERE job_id = :job)"
    return bool(run(connection, query, job=job_id).scalar())


def failure(connection: Connection, job_id: int) -> str | None:
    """Why a job's map could not be computed. This outlasts the run that asked for it."""
    query = """
        SELECT error FROM ledger.jobs
        WHERE kind = 'token_map' AND CAST(settings ->> 'of' AS bigint) = :job AND state = 'failed'
    """
    return run(connection, query, job=job_id).scalar()


def store_map(connection: Connection, found: StoredMap) -> None:
    run(
        connection,
        """
        INSERT INTO ledger.token_maps (job_id, pieces, saliency)
        SELECT job_id, :pieces, :saliency FROM ledger.outputs WHERE job_id = :job
        ON CONFLICT DO NOTHING
        """,
        job=found.job_id,
        pieces=[storable(piece) for piece in found.pieces],
        saliency=found.saliency.astype(_FLOAT32).tobytes(),
    )


def load_map(connection: Connection, job_id: int) -> StoredMap | None:
    query = "SELECT pieces, saliency FROM ledger.token_maps WHERE job_id = :job"
    row = run(connection, query, job=job_id).one_or_none()
    if row is None:
        return None
    saliency = np.frombuffer(row.saliency, _FLOAT32).reshape(len(row.pieces), -1)
    return StoredMap(job_id, row.pieces, saliency)
