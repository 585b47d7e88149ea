"""Padding and blur(x) - x ahead of the lines, and the blur's transpose behind their adjoint."""

import itertools

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.triton.indexing import block_of, load_wide, per_pixel, pixel_offsets, source
from fastpalm.kernels.triton.runtime import launch_over, table


@triton.jit
def _shifted(
    x,
    strides,
    plane,
    channels,
    rows,
    columns,
    height,
    width,
    inside,
    step,
    DOWN: tl.constexpr,
    PADDING: tl.constexpr,
):
    if DOWN:
        rows = source(rows + step, height, PADDING)
    else:
        columns = source(columns + step, width, PADDING)
    return load_wide(x + pixel_offsets(strides, plane, channels, rows, columns), inside)


@per_pixel
def _pad_and_blur(
    x,
    x_strides,
    raw,
    raw_strides,
    out,
    out_strides,
    weights,
    channels,
    height,
    width,
    rim,
    REACH: tl.constexpr,
    DOWN: tl.constexpr,
    PADDING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Blur x along one axis, subtract `raw` if given, and pad the result by `rim`."""
    plane, out_rows, out_columns = block_of(height + 2 * rim, width + 2 * rim, ROWS, COLUMNS)
    inside = (out_rows < height + 2 * rim) & (out_columns < width + 2 * rim)
    rows, columns = (
        source(out_rows - rim, height, PADDING),
        source(out_columns - rim, width, PADDING),
    )
    total = load_wide(x + pixel_offsets(x_strides, plane, channels, rows, columns), inside)
    if REACH > 0:
        total *= tl.load(weights)
    for t in tl.static_range(1, REACH + 1):
        ahead = _shifted(
            x, x_strides, plane, channels, rows, columns, height, width, inside, t, DOWN, PADDING
        )
        behind = _shifted(
            x, x_strides, plane, channels, rows, columns, height, width, inside, -t, DOWN, PADDING
        )
        total += tl.load(weights + t) * (ahead + behind)
    if raw is not None:
        total -= load_wide(raw + pixel_offsets(raw_strides, plane, channels, rows, columns), inside)
    if PADDING == "zeros":
        total = tl.where((rows == out_rows - rim) & (columns == out_columns - rim), total, 0.0)
    tl.store(
        out + pixel_offsets(out_strides, plane, channels, out_rows, out_columns), total, inside
    )


@per_pixel
def _unblur(
    x,
    x_strides,
    raw,
    raw_strides,
    out,
    out_strides,
    weights,
    beyond,
    channels,
    height,
    width,
    REACH: tl.constexpr,
    DOWN: tl.constexpr,
    PADDING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """The blur's transpose along one axis, less `raw` if given.

    A mirror's is the blur itself; a replicated edge also collects the taps that fell beyond it.
    """
    plane, rows, columns = block_of(height, width, ROWS, COLUMNS)
    inside = (rows < height) & (columns < width)
    if DOWN:
        position, size = rows, height
    else:
        position, size = columns, width
    total = tl.zeros((ROWS * COLUMNS,), tl.float32)
    for t in tl.static_range(-REACH, REACH + 1):
        weight = tl.load(weights + REACH + t)
        if PADDING == "replicate":
            weight += tl.where(position == 0, tl.load(beyond + REACH - t), 0.0)
            weight += tl.where(position == size - 1, tl.load(beyond + REACH + t), 0.0)
            weight = tl.where((position + t >= 0) & (position + t < size), weight, 0.0)
        total += weight * _shifted(
            x, x_strides, plane, channels, rows, columns, height, width, inside, t, DOWN, PADDING
        )
    if raw is not None:
        total -= tl.load(raw + pixel_offsets(raw_strides, plane, channels, rows, columns), inside)
    tl.store(out + pixel_offsets(out_strides, plane, channels, rows, columns), total, inside)


def _with_strides(*images: Tensor | None) -> list[object]:
    return [item for x in images for item in (x, None if x is None else x.stride())]


def padded_input(x: Tensor, bank: LineFilter) -> Tensor:
    """Return what the lines run over: contiguous float32, padded by the bank's reach."""
    batch, channels, height, width = x.shape
    weights = table(bank.blur, torch.float32, x.device)

    def one_axis(image: Tensor, raw: Tensor | None, rim: int, down: bool) -> Tensor:
        out = x.new_empty((batch, channels, height + 2 * rim, width + 2 * rim), dtype=torch.float32)
        launch_over(
            out.shape,
            _pad_and_blur,
            *_with_strides(image, raw, out),
            weights,
            channels,
            height,
            width,
            rim,
            REACH=bank.blur_reach,
            DOWN=down,
            PADDING=bank.padding,
        )
        return out

    if not bank.blur:
        return one_axis(x, None, bank.reach, down=False)
    return one_axis(one_axis(x, None, 0, down=True), x, bank.reach, down=False)


def unblur(x: Tensor, bank: LineFilter, out: Tensor) -> None:
    """Write the transpose of blur(x) - x."""
    window = (*bank.blur[:0:-1], *bank.blur)
    weights = table(window, torch.float32, x.device)
    beyond = table(tuple(itertools.accumulate(window, initial=0.0)), torch.float32, x.device)
    halfway = torch.empty_like(x)
    for images, down in (((x, None, halfway), True), ((halfway, x, out), False)):
        launch_over(
            x.shape,
            _unblur,
            *_with_strides(*images),
            weights,
            beyond,
            *x.shape[1:],
            REACH=bank.blur_reach,
            DOWN=down,
            PADDING=bank.padding,
        )
