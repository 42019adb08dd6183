"""How likely the worker's own model finds tokens that were written elsewhere."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from workers.engine.generators.sampling import draw_for, shaped
from workers.engine.generators.written import Written
from workers.engine.measures.tokens import ROWS
from workers.engine.records import Agreement


def judge(jobs: Sequence[Written], logits: Iterable[Tensor]) -> list[tuple[list[float], Agreement]]:
    """`logits` are those that predict each job's given tokens, in order and in any parts."""
    counts = [len(job.given) for job in jobs]
    draws = (draw_for(job.request, 0) for job in jobs)
    shapes = torch.tensor([[one.temperature, one.top_p] if one else [0.0, 1.0] for one in draws])
    cut = bool(shapes[:, 1].min() < 1)
    shapes = shapes.repeat_interleave(torch.tensor(counts), 0)
    tokens = torch.tensor([[job.tokens[place]] for job in jobs for place in job.given])

    found, done = [], 0
    for part in (rows for large in logits for rows in torch.split(large, ROWS)):
        own = slice(done, done := done + len(part))
        logprobs = part.log_softmax(-1, dtype=torch.float32)
        given = logprobs.gather(1, tokens[own].to(part.device))[:, 0]
        chances = shaped(logprobs, shapes[own].to(part.device), cut).softmax(-1)
        expected = (chances * logprobs.nan_to_num()).sum(-1)
        found.append(torch.stack([given == logprobs.amax(-1), given, expected], 1))
    return [
        (rows[:, 1].tolist(), Agreement(len(rows), *rows.mean(0).tolist()))
        for rows in torch.split(torch.cat(found).cpu(), counts)
    ]
