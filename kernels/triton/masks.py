"""The exact top-k mask of each plane, by a radix select."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.bank import FLOAT32_ROUND_OFF, LineFilter
from fastpalm.kernels.planes import as_rows, parts_to_select, processors
from fastpalm.kernels.triton.filters import filter_max, mean_and_peak, plane_totals
from fastpalm.kernels.triton.indexing import load_wide, plane_offset
from fastpalm.kernels.triton.runtime import launch

# tl.histogram's cost grows with its bins, so many narrow passes beat a few wide ones.
_BITS, _BINS, _PASSES = tl.constexpr(6), tl.constexpr(64), tl.constexpr(6)
_EVERY_STAGE = tl.constexpr(-1)
_NOISE = tl.constexpr(FLOAT32_ROUND_OFF)


@triton.jit
def _keys(values):
    """Return bits that order as the values do, with -0 as 0."""
    bits = tl.where(values == 0, 0, values.to(tl.int32, bitcast=True))
    return (bits ^ ((bits >> 31) | -0x80000000)).to(tl.uint32, bitcast=True)


@triton.jit
def _value(key):
    bits = key.to(tl.int32, bitcast=True)
    return (bits ^ (((bits >> 31) ^ -1) | -0x80000000)).to(tl.float32, bitcast=True)


@triton.jit(do_not_specialize=["totals_parts", "stage", "parts", "keep"])
def _select(
    x,
    x_strides,
    out,
    out_strides,
    threshold,
    totals,
    totals_parts,
    histograms,
    stage,
    parts,
    keep,
    channels,
    pixels,
    DENOISE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program that has a plane to itself does every stage. Programs that share one meet in
    `histograms`, and do one stage a launch: a pass, or at last the mask."""
    plane, part = (tl.program_id(0) // parts).to(tl.int64), tl.program_id(0) % parts
    row, bins = x + plane_offset(x_strides, plane, channels), tl.arange(0, _BINS)
    prefix, rank, tied = tl.zeros((), tl.uint32), keep, 0
    for step in range(tl.where(stage == _EVERY_STAGE, _PASSES, tl.minimum(stage + 1, _PASSES))):
        shift = tl.full((), (_PASSES - 1) * _BITS, tl.uint32) - step * _BITS
        histogram = histograms + (plane * _PASSES + step) * _BINS + bins
        counts = tl.zeros((_BINS,), tl.int32)
        if (stage == _EVERY_STAGE) | (stage == step):
            for first in range(part * BLOCK, pixels, parts * BLOCK):
                pixel = first + tl.arange(0, BLOCK)
                values = load_wide(row + pixel.to(tl.int64) * x_strides[2], pixel < pixels)
                digit = (_keys(values) >> shift.to(tl.uint32)) - prefix * _BINS
                counted = (pixel < pixels) & (digit < _BINS)
                counts += tl.histogram((digit % _BINS).to(tl.int32), _BINS, mask=counted)
            tl.atomic_add(histogram, counts, (counts > 0) & (stage == step), sem="relaxed")
        else:
            counts = tl.load(histogram)
        above = tl.sum(counts) - tl.cumsum(counts)
        found = (above < rank) & (rank <= above + counts)
        prefix = prefix * _BINS + tl.sum(tl.where(found, bins, 0)).to(tl.uint32)
        rank -= tl.sum(tl.where(found, above, 0))
        tied = tl.sum(tl.where(found, counts, 0))

    if (stage == _EVERY_STAGE) | (stage == _PASSES):
        _, peak = mean_and_peak(totals, plane, totals_parts, pixels)
        dropped = (peak * 0).to(tl.float32)  # NaN for a plane that is not finite
        level = _value(prefix) + dropped
        is_minimum = keep - rank + tied == pixels
        tl.store(threshold + plane, level, part == 0)
        mask = out + plane_offset(out_strides, plane, channels)
        for first in range(part * BLOCK, pixels, parts * BLOCK):
            pixel = first + tl.arange(0, BLOCK)
            values = load_wide(row + pixel.to(tl.int64) * x_strides[2], pixel < pixels)
            kept = tl.where(is_minimum, values > level, values >= level)
            if DENOISE:
                kept &= tl.abs(values) > peak.to(tl.float32) * _NOISE
            tl.store(
                mask + pixel.to(tl.int64) * out_strides[2],
                tl.where(kept, 1.0, dropped),
                pixel < pixels,
            )


def _launch_select(
    x: Tensor, keep: int, out: Tensor, threshold: Tensor, image: Tensor | None
) -> None:
    """`image` is what x is the crease energy of, if it is one."""
    totals = plane_totals(x if image is None else image)
    (x, x_strides), (_, out_strides) = as_rows(x), as_rows(out)
    planes, pixels = x.shape[0] * x.shape[1], x.shape[2] * x.shape[3]
    parts = parts_to_select(planes, pixels, processors(x.device))
    shape = (planes, _PASSES.value, _BINS.value)
    histograms = (x.new_zeros if parts > 1 else x.new_empty)(shape, dtype=torch.int32)
    warps = 16 if pixels > 16384 else 4
    for stage in range(_PASSES.value + 1) if parts > 1 else [_EVERY_STAGE.value]:
        launch(
            _select,
            planes * parts,
            x,
            x_strides,
            out,
            out_strides,
            threshold,
            *totals,
            histograms,
            stage,
            parts,
            keep,
            x.shape[1],
            pixels,
            DENOISE=image is not None,
            BLOCK=512 * warps,
            num_warps=warps,
        )


def binarize(x: Tensor, keep: int, out: Tensor, threshold: Tensor) -> None:
    _launch_select(x, keep, out, threshold, None)


def pcem(x: Tensor, bank: LineFilter, keep: int, out: Tensor, threshold: Tensor) -> None:
    energy = x.new_empty(x.shape, dtype=torch.float32)
    filter_max(x, bank, energy, None)
    _launch_select(energy, keep, out, threshold, x)
