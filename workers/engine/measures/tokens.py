"""The logits of many tokens of a pass, a part at a time, and what is computed from them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from workers.engine.attention import eager_attention

ROWS = 128  # of logits that are widened to float32 at a time


@contextmanager
def head_inputs(model: Any) -> Iterator[list[Tensor]]:
    """Collect the states [1, T, D] that each pass gives to the output head."""
    states: list[Tensor] = []

    def keep(head: Any, inputs: tuple[Tensor]) -> None:
        states.append(inputs[0])

    with model.get_output_embeddings().register_forward_pre_hook(keep):
        yield states


def logits_of(model: Any, states: Tensor) -> Iterator[Tensor]:
    """The logits of states [T, D], in consecutive parts."""
    return (_project(model, part) for part in _parts(states.detach()))


def certainty(logits: Tensor) -> Tensor:
    """[T, V] gives [T]: the KL divergence of each distribution from the uniform one, in nats."""
    wide = (rows.float() for rows in torch.split(logits, ROWS))
    means = torch.cat([rows.logsumexp(-1) - rows.mean(-1) for rows in wide])
    return means - math.log(logits.shape[-1])


def loss_gradient(model: Any, states: Tensor, tokens: Tensor) -> Tensor:
    """[T, D] in float32: the gradient of each token's cross-entropy by the state before it."""
    gradients, done = [], 0
    for part in _parts(states.detach()):
        targets = tokens[done : (done := done + len(part))]
        with torch.enable_grad():
            logits = _project(model, part.requires_grad_())
            loss = cross_entropy(logits.float(), targets.to(logits.device), reduction="sum")
        gradients.append(torch.autograd.grad(loss, part)[0].float())
    return torch.cat(gradients)


def _parts(states: Tensor) -> list[Tensor]:
    return list(torch.split(states, 640 if states.is_cpu else 2048))


def _project(model: Any, states: Tensor) -> Tensor:
    """Some models cap or scale their logits after the head. So the whole model runs, on one token,
    and the head is handed these states in place of that token's."""
    token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    with (
        torch.set_grad_enabled(states.requires_grad),
        eager_attention(model),
        model.get_output_embeddings().register_forward_pre_hook(lambda *_: states[None]),
    ):
        logits: Tensor = model(token, use_cache=False).logits[0]
    return logits
