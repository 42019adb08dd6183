"""Saliency as shades, from 0 (none) to `DARKEST`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orchestrator.store.browsing import Anatomy
from orchestrator.store.token_maps import StoredMap

DARKEST = 9
DECADES = 2  # between the darkest shade and none
DECADES_OF_PROMPTS = 4  # Their flows follow 1 - p, and so lie much further apart.
FLOWS = ("question → prompt", "question → rationale", "prompt → rationale")


@dataclass(frozen=True)
class Piece:
    text: str
    shade: int
    value: float | None
    tokens: int = 1  # A character may take several, and then has the sum of their values.


@dataclass(frozen=True)
class Passages:
    question: list[Piece]
    prompt: list[Piece]
    rationale: list[Piece]


@dataclass(frozen=True)
class HeadMap:
    flow: str
    values: list[list[float]]  # [layer][head]
    shades: list[list[int]]
    strongest: tuple[int, int]  # layer, head


def shades(values: ArrayLike, decades: int = DECADES) -> NDArray[np.int64]:
    """On a logarithmic scale below the largest value. NaN and 0 have no shade."""
    known = np.nan_to_num(np.asarray(values, dtype=np.float64))
    largest = known.max(initial=0.0) or 1.0
    share = np.maximum(known / largest, 10.0**-decades)
    found: NDArray[np.int64] = np.rint(DARKEST * (1 + np.log10(share) / decades)).astype(np.int64)
    return found


def by_flow(
    texts: Sequence[tuple[str, str, str]], flows: Sequence[Sequence[float] | None]
) -> list[Passages]:
    """Each prompt's question, prompt and rationale as one piece, against the other prompts'."""
    table = np.array([one or (np.nan,) * 3 for one in flows]).reshape(-1, 3)
    qp, qr, pr = (shades(column, DECADES_OF_PROMPTS).tolist() for column in table.T)
    return [
        Passages(
            [Piece(question, qr[n], None)],
            [Piece(prompt, qp[n], None)],
            [Piece(rationale, pr[n], None)],
        )
        for n, (question, prompt, rationale) in enumerate(texts)
    ]


def by_token(found: StoredMap, parts: Anatomy, scale: float) -> Passages:
    """The blocks of `by_flow`, token by token, so that the mean over tokens is the flow."""
    saliency = found.saliency.astype(np.float64) * scale  # [query, key]

    def pieces(span: slice, block: NDArray[np.float64]) -> list[Piece]:
        """`block` has a row for each token of the span."""
        means = block.sum(axis=1) / max(1, block.shape[1])
        texts = found.pieces[span]
        if not texts:
            return []
        # The first token of a character has its text, and the later ones have none.
        starts = [0, *[place for place, text in enumerate(texts) if text][1:]]
        bounds, sums = [*starts, len(texts)], np.add.reduceat(means, starts)
        return [
            Piece("".join(texts[start:end]), shade, value, end - start)
            for (start, end), shade, value in zip(
                pairwise(bounds), shades(sums).tolist(), sums.tolist(), strict=True
            )
        ]

    return Passages(
        pieces(parts.question, saliency[parts.rationale, parts.question].T),
        pieces(parts.prompt, saliency[parts.prompt, parts.question]),
        pieces(parts.rationale, saliency[parts.rationale, parts.prompt]),
    )


def by_head(flows: NDArray[np.float32], scale: float) -> list[HeadMap]:
    """`flows` is [L, H, 3]."""
    tables = np.moveaxis(flows.astype(np.float64) * scale, 2, 0)
    return [
        HeadMap(name, one.tolist(), shades(one).tolist(), divmod(int(one.argmax()), one.shape[1]))
        for name, one in zip(FLOWS, tables, strict=True)
    ]
