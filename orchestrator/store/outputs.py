"""Storing jobs' results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orchestrator.store.arrays import Flows, write_flows
from orchestrator.store.database import insert, storable

# Postgres raises an error where a product underflows, and 1 - p is multiplied by float32 values.
_LEAST_DOUBT = 1e-250


@dataclass(frozen=True, eq=False)
class Output:
    """A job's result. The comments on the view `results` describe its fields."""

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
    log_odds: float | None = None
    flows: Flows | None = None  # [L, H, 3], of the log-odds
    top_tokens: Sequence[tuple[int, str, float]] = ()
    letter_probs: Sequence[float] = ()
    saliency_seconds: float | None = None


def store_outputs(connection: Connection, outputs: Mapping[int, Output]) -> None:
    """`outputs` are by job id."""
    insert(connection, "outputs", [_summary(*entry) for entry in outputs.items()])
    insert(connection, "texts", [_text(*entry) for entry in outputs.items()])
    flows = [(job_id, one.flows) for job_id, one in outputs.items() if one.flows is not None]
    if flows:
        write_flows(connection, flows)


def _summary(job_id: int, one: Output) -> dict[str, Any]:
    generated = [logprob for logprob in one.token_logprobs if logprob is not None]
    before_answer = None if one.answer_step is None else one.answer_step - one.spans["r_start"]
    own = [logprob for logprob in one.token_logprobs[:before_answer] if logprob is not None]
    means = [None] * 3 if one.flows is None else one.flows.mean((0, 1), dtype=np.float64).tolist()
    return {
        "job_id": job_id,
        "stop_reason": one.stop_reason,
        **one.spans,
        "answer_step": one.answer_step,
        "answer": one.answer and storable(one.answer),
        "answer_logprob": one.answer_logprob,
        "log_odds": one.log_odds,
        "doubt": None if one.log_odds is None else _doubt(one.log_odds),
        **dict(zip(("odds_qp", "odds_qr", "odds_pr"), means, strict=True)),
        "mean_logprob": _real(sum(own) / len(own)) if own else None,
        "min_logprob": _real(min(own)) if own else None,
        "letter_probs": [_real(p) for p in one.letter_probs] or None,
        "generated_tokens": len(generated),
        "seconds": _real(one.seconds),
        "saliency_seconds": one.saliency_seconds and _real(one.saliency_seconds),
        "recogniser": one.recogniser,
        "environment": one.environment,
    }


def _text(job_id: int, one: Output) -> dict[str, Any]:
    top = [{"id": id_, "text": storable(text), "logprob": p} for id_, text, p in one.top_tokens]
    return {
        "job_id": job_id,
        "token_ids": one.token_ids,
        "token_logprobs": [logprob and _real(logprob) for logprob in one.token_logprobs],
        "output": storable(one.output),
        "rationale_length": one.rationale_length,
        "top_tokens": top or None,
    }


def _doubt(log_odds: float) -> float:
    """sigmoid(-log_odds), which is 1 - p."""
    return max(math.exp(-np.logaddexp(0, log_odds)), _LEAST_DOUBT)


def _real(value: float) -> float:
    """A `real` column refuses what float32 would round to zero."""
    return 0.0 if abs(value) < 1e-44 else value
