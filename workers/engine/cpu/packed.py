"""A linear layer's weight in 16 bits, for the kernel in `programs/products.c`."""

import threading

import torch
from torch import Tensor
from torch.nn.functional import pad

from workers.engine.cpu.native import Library

_SIDE = 32  # outputs in a panel, and inputs in a block
_kept = threading.local()


def is_bfloat16(weight: Tensor) -> bool:
    """Whether 16 bits hold it exactly, as they do for most checkpoints even in float32."""
    return all(rows.bfloat16().to(rows.dtype).equal(rows) for rows in torch.split(weight, 1024))


def _scratch(weights: int) -> Tensor:
    """Room for a transposed weight. glibc would unmap a buffer of over 32 MB after each use."""
    if len(getattr(_kept, "room", ())) < weights:
        _kept.room = torch.empty(weights, dtype=torch.bfloat16)
    room: Tensor = _kept.room
    return room


class Packed:
    """Implements `linear.Matrix`, for a weight [out, in] that `is_bfloat16`.

    The kernel widens each weight as it reads it, so a float32 product loses nothing and reads half
    as many bytes.
    """

    def __init__(self, weight: Tensor, library: Library) -> None:
        self._library = library
        self.width, self.depth = weight.shape
        whole = pad(weight.bfloat16(), (0, -self.depth % _SIDE, 0, -self.width % _SIDE))
        blocks = whole.view(len(whole) // _SIDE, _SIDE, -1, _SIDE // 2, 2)
        self.blocks = blocks.permute(0, 2, 3, 1, 4).contiguous()  # [panel, block, 16, 32, 2]
        # AMX takes a float32 as three pieces, which is exact. Saliency decides no token, and
        # makes do with two, whose error is under eight millionths of each number.
        pieces = (3, 2) if weight.dtype == torch.float32 else (1, 1)
        self.pieces, self._saliency_pieces = pieces if library.tiles else (0, 0)

    def multiply(self, inputs: Tensor, bias: Tensor | None, saliency: bool = False) -> Tensor:
        pieces = self._saliency_pieces if saliency else self.pieces
        return self._product(inputs, self.blocks, bias, self.width, pieces)

    def multiply_back(self, gradient: Tensor) -> Tensor:
        transposed = _scratch(self.blocks.numel())
        self._library.run("transpose", self.blocks, transposed, *self.blocks.shape[:2])
        return self._product(gradient, transposed, None, self.depth, self._saliency_pieces)

    def _product(
        self, inputs: Tensor, blocks: Tensor, bias: Tensor | None, width: int, pieces: int
    ) -> Tensor:
        *leading, depth = inputs.shape
        rows, outputs = inputs.numel() // depth, inputs.new_empty(*leading, width)
        if rows:
            sizes = rows, depth, width, pieces, torch.get_num_threads()
            self._library.run("product", inputs.contiguous(), blocks, bias, outputs, *sizes)
        return outputs
