"""Passes over one job alone, with the model's own attention and every matrix kept."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from orchestrator.traces import Spans
from workers.engine.attention import eager_attention
from workers.engine.measures.target import float32_head, gradient_scales, log_odds

_BYTES_PER_WEIGHT = 12  # an attention weight, its gradient and what the softmax keeps


def plain_pass(model: Any, tokens: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Logits [T, V] and hidden states [L + 1, T, D], in float32 and on the host."""
    inputs = torch.tensor([list(tokens)], device=model.device)
    with torch.no_grad(), eager_attention(model), float32_head(model):
        output = model(inputs, output_hidden_states=True, use_cache=False)
    return output.logits[0].cpu(), torch.cat([one.cpu() for one in output.hidden_states]).float()


def eager_bytes(model: Any, tokens: int) -> int:
    """About what `eager_saliency` needs beyond the model."""
    config = model.config.get_text_config()
    return int(
        _BYTES_PER_WEIGHT * config.num_hidden_layers * config.num_attention_heads * tokens**2
    )


def eager_saliency(model: Any, tokens: Sequence[int]) -> tuple[Tensor, float, list[Tensor]]:
    """For the last of `tokens`: the logits that predict it, its log-odds, and each layer's
    |A ⊙ ∂(log-odds)/∂A| as [H, query, key]."""
    logits, odds, maps = _saliency(model, tokens, 1, log_odds)
    return logits[0], odds, maps


def eager_flows(model: Any, tokens: Sequence[int], spans: Spans) -> tuple[Tensor, float, Tensor]:
    """As `eager_saliency`, with the maps reduced to flows [L, H, 3]."""
    logits, odds, maps = eager_saliency(model, tokens)
    return logits, odds, _block_means(maps, spans)


def eager_rationale_flows(model: Any, tokens: Sequence[int], spans: Spans) -> Tensor:
    """[L, H, 3], under the mean cross-entropy of all the tokens from the rationale's first on."""
    maps = _saliency(model, tokens, len(tokens) - spans.r_start, cross_entropy)[2]
    return _block_means(maps, spans)


def _saliency(
    model: Any, tokens: Sequence[int], targets: int, loss_of: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, float, list[Tensor]]:
    """The loss is one number, from the last `targets` tokens and the logits that predict them."""
    inputs = torch.tensor([tokens[:-1]], device=model.device)
    # The weights are frozen, so the graph has to start somewhere.
    start = model.get_input_embeddings().register_forward_hook(
        lambda module, args, output: output.detach().requires_grad_().clone()
    )
    with start, eager_attention(model), torch.enable_grad(), float32_head(model):
        output = model(inputs, output_attentions=True, use_cache=False, logits_to_keep=targets)
        logits = output.logits[0, -targets:]
        loss = loss_of(logits, torch.tensor(tokens[-targets:], device=logits.device))
    scales = gradient_scales(model.dtype)
    for scale in scales:
        gradients = torch.autograd.grad(
            loss, output.attentions, torch.full_like(loss, scale), retain_graph=scale != scales[-1]
        )
        maps = [
            gradient[0].float().mul_(weights[0].detach()).abs_().div_(scale)
            for weights, gradient in zip(output.attentions, gradients, strict=True)
        ]
        if scale == scales[-1] or all(layer.isfinite().all() for layer in maps):
            break
    return logits.detach().cpu(), loss.item(), maps


def _block_means(maps: Sequence[Tensor], spans: Spans) -> Tensor:
    question, prompt = slice(spans.q_start, spans.q_end), slice(spans.p_start, spans.p_end)
    rationale = slice(spans.r_start, None)

    def mean(block: Tensor) -> Tensor:
        return block.sum((1, 2)).cpu() / max(1, block[0].numel())

    blocks = ((prompt, question), (rationale, question), (rationale, prompt))
    flows = [torch.stack([mean(layer[:, *block]) for block in blocks], -1) for layer in maps]
    return torch.stack(flows)
