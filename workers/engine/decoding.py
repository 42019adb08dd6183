"""Decoding steps, for many sequences at once."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, count
from typing import Any

import torch
from torch import Tensor

from workers.engine.attention import Options
from workers.engine.cache import PagedCache
from workers.engine.lookup import Feed, Lookup
from workers.engine.sampling import Draw
from workers.engine.target import logits_at


class Step:
    """One packed forward pass over `feeds`, sorted by their group, on however many devices."""

    def __init__(self, model: Any, cache: PagedCache, feeds: Sequence[Feed], context: int) -> None:
        cache.wipe_new_pages()
        self._model = model
        self._last_position = context - 1
        devices = dict.fromkeys([model.device, *(layer.device for layer in cache.layers)])
        self._lookups = {device: Lookup(cache, feeds, device) for device in devices}
        ends = accumulate(len(feed.tokens) for feed in feeds)
        wanted = [
            index
            for feed, end in zip(feeds, ends, strict=True)
            for index in range(end - feed.predictions, end)
        ]
        self._wanted = torch.tensor(wanted, dtype=torch.long, device=model.device)
        tokens = [token for feed in feeds for token in feed.tokens]
        self._tokens = torch.tensor(tokens, device=model.device)

    @torch.inference_mode()
    def predict(self, steps: int = 1, draws: Mapping[int, Draw] = {}) -> tuple[Tensor, Tensor]:
        """The next tokens and their log-probabilities, each [predictions, steps].

        A token is the likeliest, unless its prediction's index is among the `draws`.
        For several steps, every feed must be one token. Each step feeds the next on the device:
        the host waits for none of them.
        """
        tokens, logprobs = [], []
        for step in range(steps):
            if step:
                for lookup in self._lookups.values():
                    lookup.advance()
            self._layers = count()
            # A burst may run past a sequence's end, and even the context's. That is discarded.
            positions = self._lookups[self._tokens.device].positions.clamp(max=self._last_position)
            with logits_at(self._model, self._wanted):
                logits = self._model(
                    input_ids=self._tokens[None],
                    position_ids=positions[None],
                    use_cache=False,
                    attender=self,
                ).logits[0]
            best = logits.argmax(-1, keepdim=True)
            for index, draw in draws.items():
                best[index] = draw.perturb(logits[index], step).argmax()
            logprobs.append(logits.log_softmax(-1, dtype=torch.float32).gather(1, best))
            tokens.append(best)
            self._tokens = best[:, 0].to(self._tokens.device, non_blocking=True)
        return torch.cat(tokens, dim=1), torch.cat(logprobs, dim=1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        return self._lookups[query.device].attend(next(self._layers), query, key, value, options)
