"""Attention over the paged cache, for the tokens of one decoding step.

Nothing that a reader memoises may refer to the reader: such a cycle would keep each step's tensors
until the garbage collector came round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, groupby

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from workers.engine.attention import NEVER, Options, attend, capped, fold, unfold, visibility
from workers.engine.cache import PAGE, LayerShape, PagedCache, page_tables

_FEW_TOKENS = 32


@dataclass(frozen=True, eq=False)
class Feed:
    """Consecutive tokens of one sequence, to be run through the model."""

    tokens: Sequence[int]
    start: int  # the first one's position
    pages: Sequence[int]  # the shared prefix's, then the sequence's own
    shared: int  # tokens in the shared prefix; what follows it starts on a new page
    predictions: int  # how many of the last tokens the next token is wanted for

    @property
    def group(self) -> tuple[int, int]:
        """Feeds of one group are alike enough in both lengths to be padded to each other."""
        count = len(self.tokens)
        queries = 0 if count == 1 else 1 if count <= _FEW_TOKENS else count.bit_length()
        return queries, (len(self.pages) * PAGE // 1024).bit_length()


class Lookup:
    """Where a step's tokens are written in the cache, and what each of them reads, on one device.

    Feeds come sorted by `group`. All copying from the host happens here, so that `advance` and
    `attend` only ever queue work on the device.
    """

    def __init__(self, store: PagedCache, feeds: Sequence[Feed], device: torch.device) -> None:
        self._store = store
        counts = [len(feed.tokens) for feed in feeds]
        tables = page_tables([feed.pages for feed in feeds])  # [R, W]
        shared = torch.tensor([feed.shared for feed in feeds])[:, None]
        gap = -shared % PAGE  # unused cells after the shared prefix
        cells = torch.arange(tables.shape[1] * PAGE)
        own = torch.where(cells < shared + gap, NEVER, cells - gap)
        key_positions = torch.where(cells < shared, cells, own).to(device)  # [R, W·PAGE]
        rows = torch.repeat_interleave(torch.tensor(counts))  # [T]
        positions = torch.tensor(
            [feed.start + i for feed in feeds for i in range(len(feed.tokens))]
        )

        self.positions = positions.to(device)
        self._gaps = gap[rows, 0].to(device)
        self._rows, self._tables = rows.to(device), tables.to(device)
        self._parts: list[tuple[slice, Padded | Bags]] = []
        starts = [0, *accumulate(counts)]
        bagged = store.columns

        def group(row: int) -> tuple[int, int] | None:
            return None if bagged and counts[row] <= _FEW_TOKENS else feeds[row].group

        for name, members in groupby(range(len(feeds)), group):
            first, *_, last = [*members] * 2
            span = slice(first, last + 1)
            widths = [len(feed.pages) for feed in feeds[span]]
            reader = (Bags if name is None else Padded)(
                store,
                self._tables[span, : max(widths)],
                key_positions[span, : max(widths) * PAGE],
                counts[span],
                widths,
            )
            self._parts.append((slice(starts[first], starts[last + 1]), reader))
        self._locate()

    def advance(self) -> None:
        """Move every sequence on by one token. Each feed must be a single token."""
        self.positions = self.positions + 1
        self._locate()

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, options: Options) -> Tensor:
        self._store.keys[layer][self._pages, self._offsets] = k
        self._store.values[layer][self._pages, self._offsets] = v
        outputs = [reader.attend(layer, q[tokens], options) for tokens, reader in self._parts]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _locate(self) -> None:
        cells = self.positions + self._gaps
        self._pages, self._offsets = self._tables[self._rows, cells // PAGE], cells % PAGE
        for tokens, reader in self._parts:
            reader.look_from(self.positions[tokens])


class Padded:
    """Gathers each sequence's pages into a padded batch, for torch's fused attention kernels."""

    def __init__(
        self, store: PagedCache, tables: Tensor, keys: Tensor, counts: list[int], widths: list[int]
    ) -> None:
        self._store, self._tables, self._keys = store, tables, keys
        self._queries, self._real = (part.to(tables.device) for part in pad_rows(counts))

    def look_from(self, positions: Tensor) -> None:
        queries, keys = positions[self._queries], self._keys

        @cache
        def bias(window: int | None, sharing: int, dtype: torch.dtype) -> Tensor:
            folded = queries.repeat_interleave(sharing, dim=1)
            return visibility(folded, keys, window, dtype)[:, None]

        self._bias = bias

    def attend(self, layer: int, query: Tensor, options: Options) -> Tensor:
        shape = self._store.layers[layer]
        key, value = self._store.gather(layer, self._tables)
        bias = self._bias(options.window, shape.heads // shape.kv_heads, query.dtype)
        output = attend(fold(query[self._queries], shape.kv_heads), key, value, bias, options)
        return unfold(output, self._queries.shape[1])[self._real]


class Bags:
    """Reads pages where they lie, with no copy and no padding: several times faster on a CPU.

    A query's scores against a page are a weighted sum of the page's D rows of transposed keys,
    and its output is a weighted sum of rows of values. `embedding_bag` computes such sums.
    """

    def __init__(
        self, store: PagedCache, tables: Tensor, keys: Tensor, counts: list[int], widths: list[int]
    ) -> None:
        rows = torch.repeat_interleave(torch.tensor(counts))  # [T]
        self._store, self._keys = store, keys[rows]
        self._bags = cache(partial(_find_bags, tables[rows], torch.tensor(widths)[rows]))

    def look_from(self, positions: Tensor) -> None:
        self._bias = cache(partial(visibility, positions[:, None], self._keys))

    def attend(self, layer: int, query: Tensor, options: Options) -> Tensor:
        tokens, heads, size = query.shape
        bags = self._bags(self._store.layers[layer])
        keys = self._store.keys[layer].permute(0, 2, 3, 1).view(-1, PAGE)
        values = self._store.values[layer].permute(0, 2, 1, 3).view(-1, size)
        queries = query.reshape(-1, size).index_select(0, bags.queries)
        scores = _sums(keys, bags.key_rows, bags.key_starts, queries)  # [B, PAGE]
        bags.scores.index_copy_(0, bags.places, capped(scores.mul_(options.scale), options))
        padded = bags.scores.view(tokens, heads, -1) + self._bias(options.window, query.dtype)
        weights = padded.softmax(-1).view(-1, PAGE).index_select(0, bags.places)
        return _sums(values, bags.value_rows, bags.value_starts, weights).view(tokens, heads, size)


@dataclass(frozen=True, eq=False)
class _BagIndex:
    places: Tensor  # [B], each bag's row in `scores`
    queries: Tensor  # [B], each bag's (token, head)
    key_rows: Tensor
    key_starts: Tensor
    value_rows: Tensor
    value_starts: Tensor
    scores: Tensor  # [T·H·W, PAGE], reused by every layer


def _find_bags(tables: Tensor, widths: Tensor, shape: LayerShape) -> _BagIndex:
    """For each token's page table [T, W], and how many of its pages are in use [T]."""
    tokens, width = tables.shape
    used = (torch.arange(width) < widths[:, None, None]).expand(-1, shape.heads, -1)
    places = used.flatten().nonzero()[:, 0]  # [B]: a bag for each token, head and page
    kv_head = torch.arange(shape.heads)[:, None] // (shape.heads // shape.kv_heads)
    blocks = (tables[:, None] * shape.kv_heads + kv_head).flatten()[places, None].int()
    lengths = torch.nn.functional.pad(widths.repeat_interleave(shape.heads), (1, 0))
    size = shape.head_size
    return _BagIndex(
        places=places,
        queries=places // width,
        key_rows=(blocks * size + torch.arange(size, dtype=torch.int32)).view(-1),
        key_starts=torch.arange(len(places) + 1, dtype=torch.int32) * size,
        value_rows=(blocks * PAGE + torch.arange(PAGE, dtype=torch.int32)).view(-1),
        value_starts=(lengths.cumsum(0) * PAGE).int(),
        scores=torch.zeros(tokens * shape.heads * width, PAGE, dtype=shape.dtype),
    )


def _sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(
        rows,
        table,
        starts,
        mode="sum",
        per_sample_weights=weights.view(-1),
        include_last_offset=True,
    )


def pad_rows(counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For packed rows of these lengths: the token in each padded place [G, longest], where a
    row's last token is its padding; and the flat padded place of each token [T]."""
    lengths = torch.tensor(counts)[:, None]
    column = torch.arange(max(counts))
    tokens = lengths.cumsum(0) - lengths + torch.minimum(column, lengths - 1)
    return tokens, (column < lengths).flatten().nonzero()[:, 0]
