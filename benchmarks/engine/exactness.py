"""How far the engine's results are from eager attention's, on the tokens that the engine wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.engine.ways import results_of
from benchmarks.engine.workloads import Subject
from workers.engine import support
from workers.engine.budget import Budget
from workers.engine.fast import FastEngine
from workers.engine.measures.eager import eager_flows, plain_pass
from workers.engine.records import Request, Result
from workers.engine.reference import disagreement

# As on a card, but with steps so short that a question is read in several parts.
_BUDGET = Budget(rows=32, step_tokens=100, saliency_tokens=1000, pages=500, tile=2**24, burst=8)


@dataclass(frozen=True)
class Errors:
    worst_head: float  # as `disagreement` gives it
    all_heads: float  # the norm of a job's error, relative to the norm of its flows
    logprob: float  # of a token that was written, against that of the reference's likeliest


def errors_of(model: Any, results: Sequence[Result]) -> Errors:
    """The worst of each error. It is not a number if any job's is not."""
    found = []
    for result in results:
        if result.saliency is None or result.answer_step is None:
            raise RuntimeError("A job gave no answer, so it has no flows to compare.")
        flows, tokens = result.saliency.flows, result.token_ids[: result.answer_step + 1]
        wanted = eager_flows(model, tokens, result.spans)[2].numpy()
        logprobs = plain_pass(model, tokens)[0].log_softmax(-1)
        gaps = [
            abs(logprob - other.item())
            for place, logprob in enumerate(result.token_logprobs, result.spans.r_start)
            if logprob is not None and place < len(tokens)
            for other in (logprobs[place - 1].max(), logprobs[place - 1, tokens[place]])
        ]
        relative = float(np.linalg.norm(flows - wanted) / np.linalg.norm(wanted))
        found.append((disagreement(flows, wanted), relative, np.max(gaps)))
    return Errors(*np.max(found, axis=0).tolist())


def exactness(subject: Subject, jobs: Sequence[Request], kernels: Sequence[str]) -> Errors:
    """With these kernels, whether or not they would pass the check of their speed."""
    model, language = subject.load()
    budget = replace(_BUDGET, overlap=bool(kernels))
    engine = FastEngine(model, language, support.survey(model), budget, kernels=kernels)
    return errors_of(model, results_of(engine, jobs))
