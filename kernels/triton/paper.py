"""The last step of a crease pattern in one pass: a blur where asked, and dark on white."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.triton.indexing import block_of
from fastpalm.kernels.triton.runtime import launch

_ROWS, _COLUMNS = 16, 128


@triton.jit
def _on_paper(
    ink, blurred, taps, out, height, width,
    REACH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    plane, rows, columns = block_of(height, width, ROWS, COLUMNS)
    first = plane.to(tl.int64) * height * width
    offsets, inside = rows * width + columns, (rows < height) & (columns < width)
    if tl.load(blurred + plane) != 0:
        mean = tl.zeros((ROWS * COLUMNS,), tl.float32)
        for i in tl.static_range(2 * REACH + 1):
            row = ink + first + tl.minimum(tl.maximum(rows + (i - REACH), 0), height - 1) * width
            for j in tl.static_range(2 * REACH + 1):
                column = tl.minimum(tl.maximum(columns + (j - REACH), 0), width - 1)
                mean += tl.load(taps + i) * tl.load(taps + j) * tl.load(row + column)
    else:
        mean = tl.load(ink + first + offsets, inside)
    tl.store(out + first + offsets, 1 - mean, inside)


def on_paper(ink: Tensor, blurred: Tensor, taps: Tensor) -> Tensor:
    """Return 1 - ink, contiguous (B, 1, H, W) float32, blurred by `taps` both ways where marked."""
    out, (batch, _, height, width) = torch.empty_like(ink), ink.shape
    programs = batch * math.ceil(height / _ROWS) * math.ceil(width / _COLUMNS)
    arguments = ink, blurred.contiguous().view(torch.uint8), taps, out, height, width
    launch(_on_paper, programs, *arguments, REACH=len(taps) // 2, ROWS=_ROWS, COLUMNS=_COLUMNS)
    return out
