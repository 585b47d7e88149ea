"""Strokes by brute force: every piece against every pixel, then closed-form gradients."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fastpalm.kernels.flattening import MOST_PIECES, TOLERANCE

_PAIRS_AT_ONCE = 2**20  # of a piece and a pixel
_LONG_PIECE = 1024


class _Pieces(NamedTuple):
    """The straight pieces of one image's strokes, in order."""

    stroke: Tensor  # (P,)
    basis: Tensor  # (P, 2, control points): each end's share of each control point
    ends: Tensor  # (P, 2, 2)


def _flatten(control: Tensor) -> _Pieces:
    degree = control.shape[1] - 1
    counts = torch.ones(len(control), dtype=torch.int64, device=control.device)
    if degree > 1:
        bend = control.diff(n=2, dim=1).norm(dim=2).amax(1)
        needed = (degree * (degree - 1) * bend / (8 * TOLERANCE)).sqrt().ceil()
        counts = needed.clamp(1, MOST_PIECES).long()
    stroke = torch.repeat_interleave(counts)
    step = torch.arange(len(stroke), device=control.device) - (counts.cumsum(0) - counts)[stroke]
    t = torch.stack([step, step + 1], 1).to(control.dtype) / counts[stroke, None]
    basis = torch.stack(
        [math.comb(degree, i) * t**i * (1 - t) ** (degree - i) for i in range(degree + 1)], 2
    )
    return _Pieces(stroke, basis, (basis[..., None] * control[stroke, None]).sum(2))


def _nearest(ends: Tensor, pixel: Tensor) -> tuple[Tensor, Tensor]:
    """Return how far along each piece its point nearest a pixel lies, and the way from there."""
    start, end = ends.unbind(-2)
    length = (end - start).norm(dim=-1, keepdim=True)
    along = torch.where(length > 0, (end - start) / length, ends.new_tensor([1.0, 0.0]))
    across = torch.stack([-along[..., 1], along[..., 0]], -1)
    # Products of float32 ends are exact, so the first form holds however far off both lie.
    cross = start[..., 1:] * end[..., :1] - start[..., :1] * end[..., 1:]
    offset = torch.where(length > _LONG_PIECE, cross / length, (start * across).sum(-1, True))
    past_start, past_end = (((pixel - p) * along).sum(-1, keepdim=True) for p in (start, end))
    aside = (pixel * across).sum(-1, keepdim=True) - offset
    away = aside * across + (past_start.clamp(max=0) + past_end.clamp(min=0)) * along
    return torch.where(length > 0, past_start / length, 0).clamp(0, 1)[..., 0], away


def _coverage(distance: Tensor, width: Tensor) -> Tensor:
    return torch.minimum(width / 2 + 0.5 - distance, width.clamp(max=1)).clamp(min=0)


def _pixel_centres(height: int, width: int, like: Tensor) -> Tensor:
    xs, ys = (torch.arange(n, dtype=like.dtype, device=like.device) + 0.5 for n in (width, height))
    return torch.cartesian_prod(ys, xs).flip(1)


def _darkest(
    pieces: _Pieces, widths: Tensor, values: Tensor, pixels: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each pixel's ink, and the first piece that gives it."""
    best = pixels.new_zeros(len(pixels))
    winner = torch.zeros_like(best, dtype=torch.int64)
    every = torch.arange(len(pieces.stroke), device=pixels.device)
    for some in torch.split(every, max(_PAIRS_AT_ONCE // len(pixels), 1)):
        stroke = pieces.stroke[some, None]
        distance = _nearest(pieces.ends[some, None], pixels)[1].norm(dim=-1)
        ink, first = (values[stroke] * _coverage(distance, widths[stroke])).max(0)
        winner, best = torch.where(ink > best, some[first], winner), torch.maximum(best, ink)
    return best, winner


def _finite_images(
    control: Tensor, widths: Tensor, values: Tensor | None
) -> list[tuple[int, Tensor, Tensor, Tensor]]:
    """Return each image that can be drawn: its place in the batch and its strokes, in float64."""
    wide = control.dtype if control.device.type == "mps" else torch.float64
    inputs = (control, widths, torch.ones_like(widths) if values is None else values)
    return [
        (image, control[image].to(wide), widths[image].to(wide), inputs[2][image].to(wide))
        for image in range(len(control))
        if all(tensor[image].isfinite().all() for tensor in inputs)
    ]


def draw(control: Tensor, widths: Tensor, values: Tensor | None, out: Tensor) -> None:
    out.fill_(torch.nan)
    for image, points, width, value in _finite_images(control, widths, values):
        pixels = _pixel_centres(out.shape[2], out.shape[3], points)
        out[image].view(-1).copy_(_darkest(_flatten(points), width, value, pixels)[0])


def draw_backward(
    grad: Tensor,
    control: Tensor,
    widths: Tensor,
    values: Tensor | None,
    grad_control: Tensor,
    grad_widths: Tensor,
    grad_values: Tensor,
) -> None:
    for result in (grad_control, grad_widths, grad_values):
        result.fill_(torch.nan)
    for image, points, width, value in _finite_images(control, widths, values):
        pieces, pixels = _flatten(points), _pixel_centres(grad.shape[2], grad.shape[3], points)
        ink, winner = _darkest(pieces, width, value, pixels)
        inked = ink > 0
        piece, upstream = winner[inked], grad[image].view(-1)[inked].to(points.dtype)
        stroke = pieces.stroke[piece]
        t, away = _nearest(pieces.ends[piece], pixels[inked])
        distance, wide, by_coverage = away.norm(dim=1), width[stroke], upstream * value[stroke]
        on_edge = wide / 2 + 0.5 - distance < wide.clamp(max=1)
        pull = torch.where(on_edge & (distance > 0), by_coverage / distance, 0)[:, None] * away
        share = torch.lerp(pieces.basis[piece, 0], pieces.basis[piece, 1], t[:, None])
        for result, by_pixel in (
            (grad_control, share[..., None] * pull[:, None]),
            (grad_widths, by_coverage * torch.where(on_edge, 0.5, (wide < 1).to(wide.dtype))),
            (grad_values, upstream * _coverage(distance, wide)),
        ):
            total = by_pixel.new_zeros(result.shape[1:])
            # Accumulating index_put_ sorts first on a GPU, so it repeats; index_add_ does not.
            result[image] = total.index_put_((stroke,), by_pixel, accumulate=True)
