"""One pass over packed suffixes, which measures their flows and keeps no attention matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import torch
from torch import Tensor

from orchestrator.traces import Spans
from workers.engine.attention import (
    NEVER,
    Attender,
    Options,
    attend,
    capped,
    fold,
    pad_rows,
    unfold,
    visibility,
)
from workers.engine.cache import PagedCache, page_tables
from workers.engine.cpu.kernels import ATTENTION
from workers.engine.cpu.metered import NativeMeter
from workers.engine.gpu.kernels import FLOWS, PORTABLE, Kernels
from workers.engine.measures.target import float32_head, gradient_scales, log_odds, logits_at


@dataclass(frozen=True, eq=False)
class Suffix:
    """The tokens from a job's prompt up to its answer step. Those before them are in the cache."""

    start: int
    tokens: Sequence[int]
    pages: Sequence[int]  # of the tokens before `start`
    spans: Spans
    replayed: bool = False  # the tape has all its tokens, so attention's output goes unread
    tail: int = 0  # tokens from the answer step on, which take no part in the flows

    @property
    def block_sizes(self) -> tuple[int, int, int]:
        question = self.spans.q_end - self.spans.q_start
        prompt = self.spans.p_end - self.spans.p_start
        rationale = self.start + len(self.tokens) - self.tail - self.spans.r_start
        return prompt * question, rationale * question, rationale * prompt


class Meter(Attender, Protocol):
    probes: list[Tensor]  # one for each layer that has attended so far


def meter_for(cache: PagedCache, suffixes: Sequence[Suffix], tile: int, fused: bool) -> Meter:
    if not fused:
        return FlowMeter(cache, suffixes, tile)
    from workers.engine.gpu.metered import FusedMeter

    return FusedMeter(cache, suffixes)


class Pass:
    """A forward pass over suffixes that are sorted by length, which can then be differentiated.

    `logits` has a row for each suffix's answer step, and then one for each of the places `also`.
    """

    def __init__(
        self,
        model: Any,
        cache: PagedCache,
        suffixes: Sequence[Suffix],
        tile: int,
        backward: bool = True,
        kernels: Kernels = PORTABLE,
        also: Sequence[int] = (),
        states: bool = False,
    ) -> None:
        tokens = [token for suffix in suffixes for token in suffix.tokens]
        positions = [suffix.start + i for suffix in suffixes for i in range(len(suffix.tokens))]
        ends = accumulate(len(suffix.tokens) for suffix in suffixes)
        steps = [end - 1 - suffix.tail for suffix, end in zip(suffixes, ends, strict=True)]
        self._suffixes, self._scales = suffixes, gradient_scales(model.dtype)
        self._meter: Meter = (
            NativeMeter(cache, suffixes)
            if ATTENTION in kernels.names
            else meter_for(cache, suffixes, tile, fused=FLOWS in kernels.names)
        )
        with (
            torch.set_grad_enabled(backward),
            float32_head(model),
            logits_at(model, torch.tensor([*steps, *also], device=model.device)),
            kernels.fusing(),
        ):
            output = model(
                input_ids=torch.tensor([tokens], device=model.device),
                position_ids=torch.tensor([positions], device=model.device),
                use_cache=False,
                output_hidden_states=states,
                attender=self._meter,
            )
            self.logits: Tensor = output.logits[0]
        # With `states`, each layer's hidden states [B, D] at the answer steps, on the host.
        self.states = [layer[0, steps].detach().cpu() for layer in output.hidden_states or ()]

    def log_odds(self, targets: Sequence[int]) -> Tensor:
        """[B], of each suffix's answer token."""
        with torch.enable_grad():
            logits = self.logits[: len(targets)]
            return log_odds(logits, torch.tensor(targets, device=logits.device))

    def flows(self, outputs: Tensor, gradient: Tensor, again: bool = False) -> Tensor:
        """[B, L, H, 3] on the host, from a loss's gradient by some `outputs` of the pass.

        Suffixes do not see each other, so one pass over the sum of their losses differentiates
        each of them. With `again`, the pass can be differentiated once more afterwards.
        """
        sums = torch.tensor(torch.nan)
        for scale in self._scales:
            keep = again or scale != self._scales[-1]
            scaled = (gradient * scale).to(outputs.dtype)
            layers = torch.autograd.grad(outputs, self._meter.probes, scaled, retain_graph=keep)
            found = torch.stack([layer.cpu() for layer in layers], 1) / scale
            sums = torch.where(sums.isfinite(), sums, found)
            if sums.isfinite().all():
                break
        sizes = torch.tensor([suffix.block_sizes for suffix in self._suffixes]).clamp(min=1)
        return sums / sizes[:, None, None]


def measure(
    model: Any,
    cache: PagedCache,
    suffixes: Sequence[Suffix],
    targets: Sequence[int],
    tile: int,
    kernels: Kernels = PORTABLE,
) -> tuple[Tensor, Tensor, Tensor]:
    """The paper's measure alone: logits [B, V], log-odds [B] and flows [B, L, H, 3] on the host."""
    passed = Pass(model, cache, suffixes, tile, kernels=kernels)
    odds = passed.log_odds(targets)
    flows = passed.flows(odds, torch.ones_like(odds))
    return passed.logits.detach().cpu(), odds.detach().cpu(), flows


class FlowMeter:
    """The attender of one forward and backward pass over packed suffixes, sorted by length.

    Each layer gets a `probe`, a leaf that takes no part in the result. The backward pass returns
    the layer's sums of saliency, [suffixes, H, 3], as if they were that leaf's gradient.
    """

    def __init__(self, cache: PagedCache, suffixes: Sequence[Suffix], tile: int) -> None:
        self.probes: list[Tensor] = []
        self._count = len(suffixes)
        groups = list(_group(suffixes, tile // cache.layers[0].heads))
        self._groups = {
            device: [_Group(cache, group, tile, device) for group in groups]
            for device in {layer.device for layer in cache.layers}
        }

    def attend(self, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        probe = torch.zeros(self._count, query.shape[1], 3, device=query.device, requires_grad=True)
        groups, layer = self._groups[query.device], len(self.probes)
        self.probes.append(probe)
        output: Tensor = _Metered.apply(query, key, value, probe, groups, layer, options)  # type: ignore[no-untyped-call]
        return output


def _group(suffixes: Sequence[Suffix], cells: int) -> Iterator[Sequence[Suffix]]:
    """Runs of suffixes whose padded attention matrices together have at most `cells`."""
    first = 0
    for last in range(1, len(suffixes)):
        members = suffixes[first : last + 1]
        longest = len(members[-1].tokens)
        keys = max(suffix.start for suffix in members) + longest
        # Keys and values are gathered too, and outweigh the matrices of very short suffixes.
        if len(members) * max(longest, 64) * keys > cells:
            yield suffixes[first:last]
            first = last
    yield suffixes[first:]


class _Metered(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        probe: Tensor,
        groups: list["_Group"],
        layer: int,
        options: Options,
    ) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.groups, ctx.layer, ctx.options = groups, layer, options
        parts = _split(groups, query, key, value)
        return torch.cat([group.forward(layer, options, *packed) for group, packed in parts])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts = _split(ctx.groups, *ctx.saved_tensors, gradient)
        results = [group.backward(ctx.layer, ctx.options, *packed) for group, packed in parts]
        return (*(torch.cat(pieces) for pieces in zip(*results, strict=True)), None, None, None)


def _split(groups: list["_Group"], *packed: Tensor) -> Iterator[tuple["_Group", Sequence[Tensor]]]:
    sizes = [group.tokens for group in groups]
    pieces = (torch.split(tensor, sizes) for tensor in packed)
    return zip(groups, zip(*pieces, strict=True), strict=True)


class _Group:
    """G suffixes padded to Q queries, over K keys: the longest prefix's P, then their own Q."""

    def __init__(
        self, cache: PagedCache, suffixes: Sequence[Suffix], tile: int, device: torch.device
    ) -> None:
        counts = [len(suffix.tokens) for suffix in suffixes]
        self.tokens = sum(counts)
        self._cache = cache
        self._replayed = all(suffix.replayed for suffix in suffixes)
        self._queries, self._prefix = max(counts), max(suffix.start for suffix in suffixes)
        heads, keys = cache.layers[0].heads, self._prefix + self._queries
        self._tile = max(1, tile // (len(suffixes) * heads * keys))  # queries at a time

        start = torch.tensor([suffix.start for suffix in suffixes])[:, None]
        padded, real = pad_rows(counts)
        positions = start + padded - padded[:, :1]  # [G, Q]
        is_real = torch.arange(self._queries) < torch.tensor(counts)[:, None]
        before = torch.arange(self._prefix)
        key_positions = torch.cat(
            [torch.where(before < start, before, NEVER), torch.where(is_real, positions, NEVER)], 1
        )
        bounds = [suffix.spans for suffix in suffixes]
        question = _within(key_positions, [(spans.q_start, spans.q_end) for spans in bounds])
        prompt = _within(key_positions, [(spans.p_start, spans.p_end) for spans in bounds])
        rationale = _within(key_positions, [(spans.r_start, NEVER) for spans in bounds])

        self._padded, self._real = padded.to(device), real.to(device)
        self._is_real = is_real[:, :, None, None].to(device)
        self._positions, self._key_positions = positions.to(device), key_positions.to(device)
        self._tables = page_tables([suffix.pages for suffix in suffixes]).to(device)
        # For i_qp, i_qr and i_pr: which keys [G, 1, K, 3] and queries [G, 1, Q, 1, 3] count.
        columns = torch.stack([question, question, prompt], -1)
        rows = torch.stack([prompt, rationale, rationale], -1)[:, self._prefix :]
        self._columns = columns[:, None].float().to(device)
        self._rows = rows[:, None, :, None].float().to(device)

    def forward(self, layer: int, options: Options, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self._replayed:
            return torch.zeros_like(q)
        query, key, value = self._pad(layer, q, k, v)
        sharing = q.shape[1] // k.shape[1]
        outputs = [
            attend(query[:, :, rows], key[:, :, :seen], value[:, :, :seen], bias, options)
            for _, rows, seen, bias in self._tiles(sharing, options, q.dtype)
        ]
        return unfold(torch.cat(outputs, 2), self._queries)[self._real]

    def backward(
        self, layer: int, options: Options, q: Tensor, k: Tensor, v: Tensor, gradient: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradients of q, k and v, and the sums of saliency [G, H, 3]. All in float32."""
        query, key, value = (part.float() for part in self._pad(layer, q, k, v))
        query = query * options.scale
        d_output = fold(gradient[self._padded] * self._is_real, k.shape[1]).float()
        sharing = q.shape[1] // k.shape[1]
        d_query = torch.empty_like(query)
        # The prefix needs no gradient: nothing in it depends on a later token's attention.
        d_key, d_value = (torch.zeros_like(key[:, :, self._prefix :]) for _ in range(2))
        sums = query.new_zeros(len(query), k.shape[1], sharing, 3)
        for queries, rows, seen, bias in self._tiles(sharing, options, torch.float32):
            scores = capped(query[:, :, rows] @ key[:, :, :seen].mT, options)
            slope = 1 - (scores / options.softcap).square_() if options.softcap else None
            weights = scores.add_(bias).softmax(-1)  # A: [G, Hkv, tile·g, seen]
            product = (d_output[:, :, rows] @ value[:, :, :seen].mT).mul_(weights)  # A ⊙ ∂L/∂A
            by_query = torch.abs(product, out=scores) @ self._columns[:, :, :seen]
            by_query = torch.unflatten(by_query, 2, (-1, sharing))
            sums += (by_query * self._rows[:, :, queries]).sum(2)

            d_scores = product.addcmul_(weights, product.sum(-1, keepdim=True), value=-1)
            d_scores = d_scores if slope is None else d_scores.mul_(slope)
            d_query[:, :, rows] = d_scores @ key[:, :, :seen]
            d_key[:, :, : queries.stop] += d_scores[..., self._prefix :].mT @ query[:, :, rows]
            d_value[:, :, : queries.stop] += weights[..., self._prefix :].mT @ d_output[:, :, rows]
        d_q, d_k, d_v = (
            unfold(part, self._queries)[self._real].to(q.dtype)
            for part in (d_query.mul_(options.scale), d_key, d_value)
        )
        return d_q, d_k, d_v, sums.flatten(1, 2)

    def _pad(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        key, value = (
            torch.cat([cached[:, :, : self._prefix], own[self._padded].transpose(1, 2)], 2)
            for cached, own in zip(self._cache.gather(layer, self._tables), (k, v), strict=True)
        )
        return fold(q[self._padded], k.shape[1]), key, value

    def _tiles(
        self, sharing: int, options: Options, dtype: torch.dtype
    ) -> Iterator[tuple[slice, slice, int, Tensor]]:
        """Each tile's queries, their folded rows, how many keys they can see, and their bias."""
        for first in range(0, self._queries, self._tile):
            queries = slice(first, min(first + self._tile, self._queries))
            seen = self._prefix + queries.stop
            keys = self._key_positions[:, :seen]
            bias = visibility(self._positions[:, queries], keys, options.window, dtype)
            rows = slice(queries.start * sharing, queries.stop * sharing)
            yield queries, rows, seen, bias.repeat_interleave(sharing, dim=1)[:, None]


def _within(positions: Tensor, bounds: list[tuple[int, int]]) -> Tensor:
    start, end = torch.tensor(bounds).T[:, :, None]
    return positions.ge(start) & positions.lt(end)
