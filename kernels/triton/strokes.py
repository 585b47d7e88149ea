"""The rasterizer. A warp follows one stroke and touches only the pixels near it, so the cost is
the canvas's clearing plus the ink. Inks are not negative, so they order as their bits do, and an
integer atomic maximum merges them."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastpalm.kernels.flattening import MOST_PIECES, TOLERANCE
from fastpalm.kernels.planes import processors
from fastpalm.kernels.triton.runtime import launch

_MOST_PIECES, _TOLERANCE = tl.constexpr(MOST_PIECES), tl.constexpr(TOLERANCE)
_INFINITY = tl.constexpr(math.inf)
_NAN_BITS, _LARGEST = tl.constexpr(0x7FFFFFFF), tl.constexpr(0x7FFFFFFF)
# DRAW leaves each pixel's ink. CLAIM leaves the ink and, below it, which piece gave it; COLLECT
# then adds up the gradients of a stroke's own pixels, in an order that never varies.
_DRAW, _CLAIM, _COLLECT = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


@triton.jit
def _bernstein(t, DEGREE: tl.constexpr):
    """Return the four control points' shares at t. Those past the degree are 0."""
    s = 1 - t
    if DEGREE == 1:
        shares = (s, t, t * 0, t * 0)
    elif DEGREE == 2:
        shares = (s * s, 2 * s * t, t * t, t * 0)
    else:
        shares = (s * s * s, 3 * s * s * t, 3 * s * t * t, t * t * t)
    return shares


@triton.jit
def _blend(shares, points, DEGREE: tl.constexpr):
    total = shares[0] * points[0]
    for i in tl.static_range(1, DEGREE + 1):
        total += shares[i] * points[i]
    return total


@triton.jit
def _coordinates(first, DEGREE: tl.constexpr):
    """Load one axis of four control points, repeating the last."""
    return (
        tl.load(first).to(tl.float64),
        tl.load(first + 2).to(tl.float64),
        tl.load(first + 2 * min(2, DEGREE)).to(tl.float64),
        tl.load(first + 2 * DEGREE).to(tl.float64),
    )


@triton.jit
def _piece_count(xs, ys, DEGREE: tl.constexpr):
    count = tl.full((), 1, tl.int32)
    for i in tl.static_range(DEGREE - 1):
        dx, dy = xs[i] - 2 * xs[i + 1] + xs[i + 2], ys[i] - 2 * ys[i + 1] + ys[i + 2]
        needed = tl.sqrt(tl.sqrt(dx * dx + dy * dy) * (DEGREE * (DEGREE - 1) / (8 * _TOLERANCE)))
        count = tl.maximum(count, tl.ceil(tl.minimum(needed, _MOST_PIECES)).to(tl.int32))
    return count


@triton.jit
def _misses(points, reach, size):
    """Whether a curve lies wholly to one side of the canvas, along one axis."""
    low = tl.minimum(tl.minimum(points[0], points[1]), tl.minimum(points[2], points[3]))
    high = tl.maximum(tl.maximum(points[0], points[1]), tl.maximum(points[2], points[3]))
    return (high + reach < 0) | (low - reach > size)


@triton.jit
def _pixels_between(low, high, size):
    """Return the first pixel whose centre is above `low`, and one past the last below `high`."""
    first = tl.minimum(tl.maximum(low + 0.5, 0), size).to(tl.int32)
    return first, tl.minimum(tl.maximum(high + 0.5, 0), size).to(tl.int32)


@triton.jit(do_not_specialize=["strokes", "sharing"])
def _follow(
    control,
    widths,
    values,
    canvas,
    grad,
    grad_control,
    grad_widths,
    grad_values,
    strokes,
    sharing,
    height,
    width,
    DEGREE: tl.constexpr,
    JOB: tl.constexpr,
    SIDE: tl.constexpr,
):
    """`sharing` programs take a stroke's pieces in turn."""
    stroke, turn = (tl.program_id(0) // sharing).to(tl.int64), tl.program_id(0) % sharing
    start = stroke // strokes * height * width
    xs = _coordinates(control + stroke * (2 * DEGREE + 2), DEGREE)
    ys = _coordinates(control + stroke * (2 * DEGREE + 2) + 1, DEGREE)
    wide = tl.load(widths + stroke)
    value = 1.0 if values is None else tl.load(values + stroke)
    every = tl.abs(wide).to(tl.float64) + tl.abs(value + wide * 0).to(tl.float64)
    for i in tl.static_range(DEGREE + 1):
        every += tl.abs(xs[i]) + tl.abs(ys[i])
    finite = every < _INFINITY
    reach, ceiling = wide / 2 + 0.5, tl.minimum(wide, 1.0)
    # Each lane's place in a square of pixels.
    down, across = tl.arange(0, SIDE * SIDE) // SIDE, tl.arange(0, SIDE * SIDE) % SIDE

    count = tl.zeros((), tl.int32)
    if (
        finite
        & (wide > 0)
        & (value > 0)
        & ~(_misses(xs, reach, width) | _misses(ys, reach, height))
    ):
        count = _piece_count(xs, ys, DEGREE)
    if JOB == _DRAW:
        # The first stroke to find an image broken fills it.
        before = tl.full((), _NAN_BITS, tl.int32)
        if ~finite:
            before = tl.atomic_max(canvas + start, _NAN_BITS, sem="relaxed")
        if before != _NAN_BITS:
            for first in range(0, height * width, SIDE * SIDE):
                pixel = first + tl.arange(0, SIDE * SIDE)
                tl.atomic_max(
                    canvas + start + pixel, _NAN_BITS, pixel < height * width, sem="relaxed"
                )
    if JOB == _CLAIM:
        tl.atomic_max(
            canvas + start, tl.full((), _NAN_BITS, tl.int64) << 32, ~finite, sem="relaxed"
        )

    nothing = tl.zeros((SIDE * SIDE,), tl.float32)
    by_width, by_value = nothing, nothing
    by_x, by_y = (nothing, nothing, nothing, nothing), (nothing, nothing, nothing, nothing)
    per_piece = 1 / tl.maximum(count, 1).to(tl.float64)
    for piece in range(turn, count, sharing):
        from_shares = _bernstein(piece * per_piece, DEGREE)
        to_shares = _bernstein((piece + 1) * per_piece, DEGREE)
        x0, y0 = _blend(from_shares, xs, DEGREE), _blend(from_shares, ys, DEGREE)
        x1, y1 = _blend(to_shares, xs, DEGREE), _blend(to_shares, ys, DEGREE)
        left, right = _pixels_between(tl.minimum(x0, x1) - reach, tl.maximum(x0, x1) + reach, width)
        top, bottom = _pixels_between(
            tl.minimum(y0, y1) - reach, tl.maximum(y0, y1) + reach, height
        )

        # The piece as seen from its first pixel: float32 will do, however far off its ends are.
        squared = (x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0)
        per_length = tl.where(squared > 0, 1 / tl.sqrt(squared), 0.0)
        along_x, along_y = (
            tl.where(squared > 0, (x1 - x0) * per_length, 1.0),
            (y1 - y0) * per_length,
        )
        x, y = left.to(tl.float64) + 0.5, top.to(tl.float64) + 0.5
        past_start = ((x - x0) * along_x + (y - y0) * along_y).to(tl.float32)
        past_end = ((x - x1) * along_x + (y - y1) * along_y).to(tl.float32)
        # Products of float32 ends are exact. A short piece's would cancel, so it uses its start.
        line = tl.where(squared > 1, (y0 * x1 - x0 * y1) * per_length, y0 * along_x - x0 * along_y)
        aside = (y * along_x - x * along_y - line).to(tl.float32)
        ux, uy = along_x.to(tl.float32), along_y.to(tl.float32)
        per_uy = 1 / tl.where(tl.abs(uy) < 1e-6, 1e-6, uy)
        claim = _LARGEST - ((stroke % strokes).to(tl.int32) * _MOST_PIECES + piece)

        for row in range(0, bottom - top, SIDE):
            # The columns in which these rows come within reach of the piece's line.
            middle = (aside + (row + (SIDE - 1) / 2) * ux) * per_uy
            spread = (reach + 0.01 + (SIDE - 1) / 2 * tl.abs(ux)) * tl.abs(per_uy)
            first, last = _pixels_between(
                middle - spread + 0.5, middle + spread + 0.5, right - left
            )
            for column in range(first, last, SIDE):
                dy, dx = row + down, column + across
                forward = dx * ux + dy * uy
                beyond = tl.minimum(past_start + forward, 0.0) + tl.maximum(past_end + forward, 0.0)
                beside = aside + dy * ux - dx * uy
                distance = tl.sqrt(beside * beside + beyond * beyond)
                coverage = tl.minimum(reach - distance, ceiling)
                ink = value * coverage
                inked = (ink > 0) & (top + dy < bottom) & (left + dx < right)
                pixel = start + ((top + dy) * width + left + dx)
                bits = ink.to(tl.int32, bitcast=True)
                if JOB == _DRAW:
                    tl.atomic_max(canvas + pixel, bits, inked, sem="relaxed")
                elif JOB == _CLAIM:
                    tl.atomic_max(
                        canvas + pixel, bits.to(tl.int64) << 32 | claim, inked, sem="relaxed"
                    )
                else:
                    mine = inked & (tl.load(canvas + pixel, inked, other=0).to(tl.int32) == claim)
                    upstream = tl.load(grad + pixel, mine, other=0)
                    on_edge = reach - distance < ceiling
                    by_value += tl.where(mine, upstream * coverage, 0.0)
                    by_width += (
                        upstream * value * tl.where(on_edge, 0.5, tl.where(wide < 1, 1.0, 0.0))
                    )
                    pull = tl.where(
                        mine & on_edge & (distance > 0), upstream * value / distance, 0.0
                    )
                    t = tl.minimum(
                        tl.maximum((past_start + forward) * per_length.to(tl.float32), 0.0), 1.0
                    )
                    by_x = _spread(
                        by_x, pull * (beyond * ux - beside * uy), t, from_shares, to_shares
                    )
                    by_y = _spread(
                        by_y, pull * (beyond * uy + beside * ux), t, from_shares, to_shares
                    )

    if JOB == _COLLECT:
        broken = tl.where(tl.load(canvas + start) >> 32 == _NAN_BITS, _INFINITY, 0.0) * 0
        tl.store(grad_widths + stroke, tl.sum(by_width) + broken)
        tl.store(grad_values + stroke, tl.sum(by_value) + broken)
        for i in tl.static_range(DEGREE + 1):
            tl.store(grad_control + (stroke * (DEGREE + 1) + i) * 2, tl.sum(by_x[i]) + broken)
            tl.store(grad_control + (stroke * (DEGREE + 1) + i) * 2 + 1, tl.sum(by_y[i]) + broken)


@triton.jit
def _spread(totals, pull, t, from_shares, to_shares):
    """Hand a pull on the point t of the way along a piece to the four control points."""
    back, ahead = pull * (1 - t), pull * t
    return (
        totals[0] + back * from_shares[0].to(tl.float32) + ahead * to_shares[0].to(tl.float32),
        totals[1] + back * from_shares[1].to(tl.float32) + ahead * to_shares[1].to(tl.float32),
        totals[2] + back * from_shares[2].to(tl.float32) + ahead * to_shares[2].to(tl.float32),
        totals[3] + back * from_shares[3].to(tl.float32) + ahead * to_shares[3].to(tl.float32),
    )


def _launch(
    job: tl.constexpr,
    strokes: tuple[Tensor, Tensor, Tensor | None],
    canvas: Tensor,
    grads: tuple[Tensor | None, ...] = (None,) * 4,
) -> None:
    batch, count, points, _ = strokes[0].shape
    few = batch * count < 32 * processors(canvas.device)
    sharing = 8 if few and points > 2 and job != _COLLECT and canvas.is_cuda else 1
    launch(
        _follow,
        batch * count * sharing,
        *strokes,
        canvas,
        *grads,
        count,
        sharing,
        *canvas.shape[2:],
        DEGREE=points - 1,
        JOB=job.value,
        SIDE=8 if canvas.is_cuda else 16,
        num_warps=1,
    )


def draw(control: Tensor, widths: Tensor, values: Tensor | None, out: Tensor) -> None:
    _launch(_DRAW, (control, widths, values), out.zero_().view(torch.int32))


def draw_backward(
    grad: Tensor,
    control: Tensor,
    widths: Tensor,
    values: Tensor | None,
    grad_control: Tensor,
    grad_widths: Tensor,
    grad_values: Tensor,
) -> None:
    strokes, claims = (control, widths, values), torch.zeros_like(grad, dtype=torch.int64)
    _launch(_CLAIM, strokes, claims)
    _launch(_COLLECT, strokes, claims, (grad, grad_control, grad_widths, grad_values))
