"""The public rasterizers. Pixel (i, j) has its centre at (x, y) = (j + 0.5, i + 0.5)."""

import torch
from torch import Tensor

from fastpalm.ops.backends import Backend
from fastpalm.ops.checks import (
    BACKENDS,
    LONGEST_SIDE,
    check_beside,
    check_choice,
    check_plane,
    check_tensor,
    checked_count,
)
from fastpalm.ops.outputs import sum_dtype
from fastpalm.ops.stroke_primitives import draw

Size = int | tuple[int, int]

MOST_STROKES = 2**20  # an image: kernels number its straight pieces in 31 bits


def checked_size(size: Size) -> tuple[int, int]:
    """Return (height, width)."""
    sides = size if isinstance(size, (tuple, list)) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size must be a number or (height, width), got {size!r}")
    height, width = (
        side if isinstance(side, torch.SymInt) else checked_count("size", side, LONGEST_SIDE)
        for side in sides
    )
    check_plane(height, width)
    return height, width


def _check_strokes(name: str, control: Tensor, counts: tuple[int, ...], shape: str) -> None:
    check_tensor(name, control)
    if control.ndim != 4 or control.shape[2] not in counts or control.shape[3] != 2:
        raise ValueError(f"{name} must have shape {shape}, got {tuple(control.shape)}")
    if not torch.compiler.is_exporting() and control.shape[1] > MOST_STROKES:
        raise ValueError(f"an image takes at most {MOST_STROKES:,} strokes, got {control.shape[1]}")


def _trimmed(control: Tensor, span: Tensor) -> Tensor:
    """Return the control points of each curve's part from t = span[0] to span[1], by blossoming."""
    degree = control.shape[2] - 1
    order = torch.arange(degree + 1, device=control.device)
    points = control[:, :, None]  # (B, C, new control point, old control point, 2)
    for level in range(degree):
        t = torch.where(order > level, span[..., 1:], span[..., :1])[..., None, None]
        points = (1 - t) * points[..., :-1, :] + t * points[..., 1:, :]
    return points[..., 0, :]


def _rasterize(
    control: Tensor,
    widths: Tensor,
    size: Size,
    values: Tensor | None,
    span: Tensor | None,
    backend: Backend,
) -> Tensor:
    height, width = checked_size(size)
    check_choice("backend", backend, BACKENDS)
    dtype, wide = control.dtype, sum_dtype(control)
    check_beside("widths", widths, control.shape[:2], control)
    if values is not None:
        check_beside("values", values, control.shape[:2], control)
        values = values.to(wide)
    control = control.to(wide)
    if span is not None:
        check_beside("span", span, (*control.shape[:2], 2), control)
        control = _trimmed(control, span.to(wide))
    image: Tensor = draw(control, widths.to(wide), values, height, width, backend)
    return image.to(dtype)


def rasterize_segments(
    points: Tensor,
    widths: Tensor,
    size: Size,
    values: Tensor | None = None,
    *,
    backend: Backend = "auto",
) -> Tensor:
    """Draw anti-aliased, round-ended segments: each pixel is its largest value x coverage, or 0.

    points (B, S, 2, 2), two (x, y) ends in pixels; widths and values (B, S) -> (B, 1, H, W) in the
    dtype of `points`. At distance d from a segment of width w, coverage is
    max(0, min(w / 2 + 0.5 - d, w, 1)), so width 0 pads a batch. Gradients reach all three.
    """
    _check_strokes("points", points, (2,), "(B, S, 2, 2)")
    return _rasterize(points, widths, size, values, None, backend)


def rasterize_bezier(
    control: Tensor,
    widths: Tensor,
    size: Size,
    values: Tensor | None = None,
    span: Tensor | None = None,
    *,
    backend: Backend = "auto",
) -> Tensor:
    """Draw quadratic or cubic Bézier curves as `rasterize_segments` would, to a 16th of a pixel.

    control (B, C, 3 or 4, 2); widths and values (B, C); span (B, C, 2), the range of t to draw
    -> (B, 1, H, W) in the dtype of `control`. Gradients reach all four.
    """
    _check_strokes("control", control, (3, 4), "(B, C, 3 or 4, 2)")
    return _rasterize(control, widths, size, values, span, backend)
