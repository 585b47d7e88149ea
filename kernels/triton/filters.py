"""The line filters: a load a tap forward, and a scatter in fixed point backward."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.planes import as_rows
from fastpalm.kernels.triton.blur import padded_input, unblur
from fastpalm.kernels.triton.indexing import (
    block_of,
    load_wide,
    per_pixel,
    pixel_offsets,
    plane_offset,
    source,
)
from fastpalm.kernels.triton.runtime import blocks_a_plane, launch, launch_over, table

_PARTS = tl.constexpr(32)  # of a plane's totals, at most
_INFINITY = tl.constexpr(math.inf)


@triton.jit
def _add_up(x, strides, totals, channels, pixels, parts, BLOCK: tl.constexpr):
    """Write a part of a plane's sum and largest magnitude, which is infinite for a NaN too."""
    plane, part = (tl.program_id(0) // parts).to(tl.int64), tl.program_id(0) % parts
    row = x + plane_offset(strides, plane, channels)
    # In float64, so that the order of the sum does not show.
    total, peak = tl.zeros((BLOCK,), tl.float64), tl.zeros((BLOCK,), tl.float32)
    for first in range(part * BLOCK, pixels, parts * BLOCK):
        pixel = first + tl.arange(0, BLOCK)
        values = load_wide(row + pixel.to(tl.int64) * strides[2], pixel < pixels)
        total += values.to(tl.float64)
        peak = tl.maximum(peak, tl.where(values == values, tl.abs(values), _INFINITY))
    tl.store(totals + plane * 2 * parts + part, tl.sum(total))
    tl.store(totals + (plane * 2 + 1) * parts + part, tl.max(peak).to(tl.float64))


@triton.jit
def mean_and_peak(totals, plane, parts, pixels):
    part = tl.arange(0, _PARTS)
    sums = tl.load(totals + plane * 2 * parts + part, part < parts, other=0)
    peaks = tl.load(totals + (plane * 2 + 1) * parts + part, part < parts, other=0)
    return (tl.sum(sums) / pixels).to(tl.float32), tl.max(peaks)


def plane_totals(x: Tensor) -> tuple[Tensor, int]:
    """Return what `mean_and_peak` reads."""
    x, strides = as_rows(x)
    planes, pixels = x.shape[0] * x.shape[1], x.shape[2] * x.shape[3]
    parts = min(triton.cdiv(pixels, 8192), _PARTS.value)
    totals = x.new_empty((planes, 2, parts), dtype=torch.float64)
    launch(_add_up, planes * parts, x, strides, totals, x.shape[1], pixels, parts, BLOCK=2048)
    return totals, parts


@triton.jit
def _response(centres, centre, line, weights, pitch, HALF: tl.constexpr):
    total = tl.load(weights) * centre
    for t in tl.static_range(HALF):
        step = tl.load(line + 2 * t) * pitch + tl.load(line + 2 * t + 1)
        total += tl.load(weights + t + 1) * (tl.load(centres + step) + tl.load(centres - step))
    return total


@per_pixel
def _filter(
    padded,
    out,
    out_strides,
    index,
    index_strides,
    scale,
    totals,
    parts,
    offsets,
    weights,
    directions,
    channels,
    height,
    width,
    reach,
    HALF: tl.constexpr,
    CHOSEN: tl.constexpr,
    DARK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    plane, rows, columns = block_of(height, width, ROWS, COLUMNS)
    inside = (rows < height) & (columns < width)
    pitch = width + 2 * reach
    # Lanes past the edge repeat it, which spares every tap a mask.
    within = (tl.minimum(rows, height - 1) + reach).to(tl.int64) * pitch + tl.minimum(
        columns, width - 1
    )
    centres = padded + plane * (height + 2 * reach) * pitch + within + reach
    centre = tl.load(centres)
    if CHOSEN:
        where = index + pixel_offsets(index_strides, plane, channels, rows, columns)
        winner = tl.minimum(tl.load(where, inside, other=0).to(tl.int32), directions - 1)
        best = _response(centres, centre, offsets + winner * 2 * HALF, weights, pitch, HALF)
    else:
        best = tl.full((ROWS * COLUMNS,), _INFINITY if DARK else -_INFINITY, tl.float32)
        winner = tl.zeros((ROWS * COLUMNS,), tl.int32)
        for k in range(directions):
            response = _response(centres, centre, offsets + k * 2 * HALF, weights, pitch, HALF)
            better = response < best if DARK else response > best
            best, winner = tl.where(better, response, best), tl.where(better, k, winner)
        if index is not None:
            where = index + pixel_offsets(index_strides, plane, channels, rows, columns)
            tl.store(where, winner.to(tl.uint8), inside)
    best += centre * 0.0  # NaN where the pixel is not finite
    if scale is not None:
        mean, _ = mean_and_peak(totals, plane, parts, height * width)
        best = centre + tl.load(scale + plane % channels) * (best - mean)
    tl.store(out + pixel_offsets(out_strides, plane, channels, rows, columns), best, inside)


def _tables(bank: LineFilter, device: torch.device) -> tuple[Tensor, Tensor, int]:
    offsets, weights = (
        table(bank.offsets, torch.int32, device),
        table(bank.weights, torch.float32, device),
    )
    return offsets, weights, len(bank.offsets)


def _launch_filter(
    x: Tensor,
    bank: LineFilter,
    out: Tensor,
    index: Tensor | None,
    scale: Tensor | None = None,
    chosen: bool = False,
    dark: bool = False,
) -> None:
    totals = (None, None) if scale is None else plane_totals(x)
    launch_over(
        x.shape,
        _filter,
        padded_input(x, bank),
        out,
        out.stride(),
        index,
        None if index is None else index.stride(),
        scale,
        *totals,
        *_tables(bank, x.device),
        *x.shape[1:],
        bank.reach,
        HALF=len(bank.weights) - 1,
        CHOSEN=chosen,
        DARK=dark,
    )


def filter_max(x: Tensor, bank: LineFilter, out: Tensor, index: Tensor | None) -> None:
    _launch_filter(x, bank, out, index)


def filter_at(x: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    _launch_filter(x, bank, out, index, chosen=True)


def enhance(
    x: Tensor, scale: Tensor, bank: LineFilter, dark: bool, out: Tensor, index: Tensor | None
) -> None:
    _launch_filter(x, bank, out, index, scale, dark=dark)


# A plane's largest gradient is this many units. A corner that replicates a reach of 1,024 hears
# from 2^20 pixels, which leaves the 64-bit sums room.
_UNITS = tl.constexpr(2.0**40)


@triton.jit
def _add_at(sums, rows, columns, share, height, width, inside, PADDING: tl.constexpr):
    to_rows, to_columns = source(rows, height, PADDING), source(columns, width, PADDING)
    if PADDING == "zeros":
        inside &= (to_rows == rows) & (to_columns == columns)
    tl.atomic_add(sums + (to_rows * width + to_columns), share, inside, sem="relaxed")


@per_pixel
def _send(
    grad,
    grad_strides,
    index,
    index_strides,
    sums,
    totals,
    parts,
    offsets,
    weights,
    directions,
    channels,
    height,
    width,
    HALF: tl.constexpr,
    PADDING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Add each pixel's gradient along its line, as integers, so that the order cannot matter."""
    plane, rows, columns = block_of(height, width, ROWS, COLUMNS)
    _, peak = mean_and_peak(totals, plane, parts, height * width)
    inside = (rows < height) & (columns < width)
    values = load_wide(grad + pixel_offsets(grad_strides, plane, channels, rows, columns), inside)
    units = (values.to(tl.float64) * (_UNITS / peak)).to(tl.float32)
    units = tl.where(units == units, units, 0.0)  # NaN where the peak is 0 or infinite
    winner = tl.load(
        index + pixel_offsets(index_strides, plane, channels, rows, columns), inside, other=0
    )
    line = offsets + tl.minimum(winner.to(tl.int32), directions - 1) * 2 * HALF
    sums += plane * height * width
    share = (units * tl.load(weights)).to(tl.int64)
    tl.atomic_add(sums + (rows * width + columns), share, inside, sem="relaxed")
    for t in range(HALF):
        dy, dx = tl.load(line + 2 * t), tl.load(line + 2 * t + 1)
        share = (units * tl.load(weights + t + 1)).to(tl.int64)
        _add_at(sums, rows + dy, columns + dx, share, height, width, inside, PADDING)
        _add_at(sums, rows - dy, columns - dx, share, height, width, inside, PADDING)


@per_pixel
def _receive(
    sums,
    totals,
    parts,
    out,
    out_strides,
    grad,
    grad_strides,
    x,
    x_strides,
    scale,
    by_block,
    channels,
    height,
    width,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Turn the sums back into floats. With a `scale`, go on to LFEB's two gradients."""
    plane, rows, columns = block_of(height, width, ROWS, COLUMNS)
    inside = (rows < height) & (columns < width)
    mean, peak = mean_and_peak(totals, plane, parts, height * width)
    units = tl.load(sums + plane * height * width + (rows * width + columns), inside, other=0)
    result = (units.to(tl.float64) * (peak / _UNITS)).to(tl.float32)  # 0 x infinity is NaN
    if scale is not None:
        result -= mean
        inputs = load_wide(x + pixel_offsets(x_strides, plane, channels, rows, columns), inside)
        tl.store(by_block + tl.program_id(0), tl.sum((result * inputs).to(tl.float64)))
        direct = load_wide(
            grad + pixel_offsets(grad_strides, plane, channels, rows, columns), inside
        )
        result = direct + tl.load(scale + plane % channels) * result
    tl.store(out + pixel_offsets(out_strides, plane, channels, rows, columns), result, inside)


def _adjoint(grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor, *lfeb: object) -> None:
    sums, totals = grad.new_zeros(grad.shape, dtype=torch.int64), plane_totals(grad)
    launch_over(
        grad.shape,
        _send,
        grad,
        grad.stride(),
        index,
        index.stride(),
        sums,
        *totals,
        *_tables(bank, grad.device),
        *grad.shape[1:],
        HALF=len(bank.weights) - 1,
        PADDING=bank.padding,
    )
    launch_over(
        grad.shape,
        _receive,
        sums,
        *totals,
        out,
        out.stride(),
        *(lfeb or (None,) * 6),
        *grad.shape[1:],
    )


def filter_adjoint(grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    lines = grad.new_empty(grad.shape, dtype=torch.float32) if bank.blur else out
    _adjoint(grad, index, bank, lines)
    if bank.blur:
        unblur(lines, bank, out)


def enhance_backward(
    grad: Tensor,
    x: Tensor,
    scale: Tensor,
    index: Tensor,
    bank: LineFilter,
    grad_x: Tensor,
    grad_scale: Tensor,
) -> None:
    by_block = x.new_empty((*x.shape[:2], blocks_a_plane(x.shape)), dtype=torch.float64)
    _adjoint(grad, index, bank, grad_x, grad, grad.stride(), x, x.stride(), scale, by_block)
    grad_scale.copy_(by_block.sum(2))
