"""Storing jobs' results."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orchestrator.measures import Measured
from orchestrator.store.arrays import Flows, Text, write_flows, write_texts
from orchestrator.store.database import insert, run, storable
from orchestrator.store.measures import write_measures

# Postgres raises an error where a product underflows, and 1 - p is multiplied by float32 values.
_LEAST_DOUBT = 1e-250


@dataclass(frozen=True, eq=False, kw_only=True)
class Measures:
    """What was measured of a job. The comments on the view `results` describe the fields."""

    log_odds: float | None = None
    flows: Flows | None = None  # [L, H, 3], of the log-odds
    top_tokens: Sequence[tuple[int, str, float]] = ()
    letter_probs: Sequence[float] = ()
    saliency_seconds: float | None = None
    others: Mapping[str, Measured] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LaterMeasures(Measures):
    job_id: int  # the stored job that they are of


@dataclass(frozen=True, eq=False)
class Output(Measures):
    """A job's result."""

    token_ids: Sequence[int]
    spans: Mapping[str, int]  # q_start, q_end, p_start, p_end, r_start
    stop_reason: str
    output: str
    rationale_length: int  # characters
    answer: str | None
    answer_step: int | None
    answer_logprob: float | None
    token_logprobs: Sequence[float | None]
    seconds: float
    recogniser: int
    environment: str
    agreement: Mapping[str, Any] | None = None  # the columns of ledger.agreements


def store_outputs(connection: Connection, outputs: Mapping[int, Output]) -> None:
    """`outputs` are by job id."""
    insert(connection, "outputs", [_summary(*entry) for entry in outputs.items()])
    if outputs:
        write_texts(connection, [_text(*entry) for entry in outputs.items()])
    agreed = [{"job_id": id_, **one.agreement} for id_, one in outputs.items() if one.agreement]
    insert(connection, "agreements", agreed)
    if flows := [(job_id, one.flows) for job_id, one in outputs.items() if one.flows is not None]:
        write_flows(connection, flows)
    write_measures(connection, {job_id: one.others for job_id, one in outputs.items()})


def store_later(connection: Connection, measurements: Iterable[LaterMeasures]) -> None:
    """Flows that a job already has stand."""
    for one in sorted(measurements, key=lambda one: one.job_id):
        columns = _of_flows(one)
        query = f"""
            UPDATE ledger.outputs SET {", ".join(f"{name} = :{name}" for name in columns)},
                seconds = seconds + :saliency_seconds
            WHERE job_id = :job AND log_odds IS NULL
        """
        if one.flows is not None and run(connection, query, job=one.job_id, **columns).rowcount:
            query = "UPDATE ledger.texts SET top_tokens = :top WHERE job_id = :job"
            run(connection, query, job=one.job_id, top=json.dumps(_top_tokens(one)))
            write_flows(connection, [(one.job_id, one.flows)])
        write_measures(connection, {one.job_id: one.others})


def _summary(job_id: int, one: Output) -> dict[str, Any]:
    before_answer = None if one.answer_step is None else one.answer_step - one.spans["r_start"]
    own = [logprob for logprob in one.token_logprobs[:before_answer] if logprob is not None]
    return {
        "job_id": job_id,
        "stop_reason": one.stop_reason,
        **one.spans,
        "answer_step": one.answer_step,
        "answer": one.answer and storable(one.answer),
        "answer_logprob": one.answer_logprob,
        **_of_flows(one),
        "mean_logprob": _real(sum(own) / len(own)) if own else None,
        "min_logprob": _real(min(own)) if own else None,
        "generated_tokens": len(one.token_logprobs) - one.token_logprobs.count(None),
        "seconds": _real(one.seconds),
        "recogniser": one.recogniser,
        "environment": one.environment,
    }


def _of_flows(one: Measures) -> dict[str, Any]:
    means = [None] * 3 if one.flows is None else _means(one.flows)
    return {
        "log_odds": one.log_odds,
        "doubt": None if one.log_odds is None else _doubt(one.log_odds),
        **dict(zip(("odds_qp", "odds_qr", "odds_pr"), means, strict=True)),
        "letter_probs": [_real(p) for p in one.letter_probs] or None,
        "saliency_seconds": one.saliency_seconds and _real(one.saliency_seconds),
    }


def _means(flows: Flows) -> list[float]:
    """Over all layers and heads. Summing along contiguous memory is several times faster."""
    by_flow = flows.reshape(-1, 3).T.astype(np.float64, order="C")
    means: list[float] = (np.add.reduce(by_flow, axis=1) / by_flow.shape[1]).tolist()
    return means


def _top_tokens(one: Measures) -> list[dict[str, object]]:
    return [{"id": id_, "text": storable(text), "logprob": p} for id_, text, p in one.top_tokens]


def _text(job_id: int, one: Output) -> Text:
    top = json.dumps(_top_tokens(one), allow_nan=False) if one.top_tokens else None
    tokens = one.token_ids, one.token_logprobs
    return Text(job_id, *tokens, storable(one.output), one.rationale_length, top)


def _doubt(log_odds: float) -> float:
    """sigmoid(-log_odds), which is 1 - p."""
    return max(math.exp(-np.logaddexp(0, log_odds)), _LEAST_DOUBT)


def _real(value: float) -> float:
    """A `real` column refuses what float32 would round to zero."""
    return 0.0 if abs(value) < 1e-44 else value
