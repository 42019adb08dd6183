"""The price of the engine's own decoding step and saliency pass, for models of real shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.cost.meter import Cost, metering
from workers.engine import support
from workers.engine.cache import PagedCache
from workers.engine.generators.decoding import Feed, Step
from workers.engine.gpu.budget import gpu_budget
from workers.engine.gpu.kernels import Kernels
from workers.engine.measures.flows import Suffix, measure

CARD_BYTES = 84 * 10**9  # what an "80 GB" H100 leaves to torch
CONTEXT = 4096


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int

    def build(self, layers: int) -> Any:
        config = AutoConfig.for_model(
            self.family,
            num_hidden_layers=layers,
            hidden_size=self.hidden,
            intermediate_size=self.inner,
            num_attention_heads=self.heads,
            num_key_value_heads=self.kv_heads,
            head_dim=self.head_size,
            vocab_size=self.vocabulary,
        )
        from_config: Any = AutoModelForCausalLM.from_config
        with torch.device("meta"):
            return from_config(config, dtype=torch.bfloat16).eval().requires_grad_(False)


MODELS = {
    "LLaMA-3-8B": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128_256),
    "LLaMA-2-13B": Shape("llama", 40, 5120, 13824, 40, 40, 128, 32_000),
    "Qwen-14B": Shape("qwen2", 40, 5120, 13696, 40, 40, 128, 152_064),
    "Gemma-2-9B": Shape("gemma2", 42, 3584, 14336, 16, 8, 256, 256_000),
}


@dataclass(frozen=True)
class Priced:
    cost: Cost
    shapes: int  # distinct pairs of an operation and its arguments' shapes
    variants: frozenset[tuple[Any, ...]]  # of the Triton kernels for attention


class Pricer:
    """Runs a pass with two layers and with four, and extends the line to all of the model's.

    That is exact, since all pairs of layers but the first cost the same, and several times quicker.
    """

    def __init__(self, shape: Shape) -> None:
        self.model = shape.build(shape.layers)
        self._pairs = shape.layers / 2
        self._short = [(one, support.survey(one)) for one in map(shape.build, (2, 4))]
        self.layers = self._short[0][1] * (shape.layers // 2)
        free = {self.model.device: CARD_BYTES - self.model.get_memory_footprint()}
        self.budget = gpu_budget(self.model, self.layers, free)

    def step(self, feeds: Sequence[Feed], kernels: Sequence[str]) -> Priced:
        return self._price(
            lambda model, cache, fast: Step(model, cache, feeds, CONTEXT, fast).predict(), kernels
        )

    def saliency(self, suffixes: Sequence[Suffix], kernels: Sequence[str]) -> Priced:
        targets, tile = [0] * len(suffixes), self.budget.tile
        return self._price(
            lambda model, cache, fast: measure(model, cache, suffixes, targets, tile, fast),
            kernels,
        )

    def _price(
        self, work: Callable[[Any, PagedCache, Kernels], Any], kernels: Sequence[str]
    ) -> Priced:
        costs = []
        for model, layers in self._short:
            cache = PagedCache(layers, self.budget.pages, columns=False)
            with metering() as meter:
                work(model, cache, Kernels(kernels, model.modules()))
            costs.append(meter.cost)
        two, four = costs
        cost = {part: two[part] + (four[part] - two[part]) * (self._pairs - 1) for part in four}
        return Priced(cost, len(meter.shapes), frozenset(meter.variants))
