"""The last step of a crease pattern in one pass: a blur where asked, and dark on white."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.triton.indexing import block_of, source
from fastpalm.kernels.triton.runtime import launch_over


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
            row = ink + first + source(rows + (i - REACH), height, "replicate") * width
            for j in tl.static_range(2 * REACH + 1):
                column = source(columns + (j - REACH), width, "replicate")
                mean += tl.load(taps + i) * tl.load(taps + j) * tl.load(row + column)
    else:
        mean = tl.load(ink + first + offsets, inside)
    tl.store(out + first + offsets, 1 - mean, inside)


def on_paper(ink: Tensor, blurred: Tensor, taps: Tensor) -> Tensor:
    """Return 1 - ink, contiguous (B, 1, H, W) float32, blurred by `taps` both ways where marked."""
    out, marks = torch.empty_like(ink), blurred.contiguous().view(torch.uint8)
    launch_over(ink.shape, _on_paper, ink, marks, taps, out, *ink.shape[2:], REACH=len(taps) // 2)
    return out
