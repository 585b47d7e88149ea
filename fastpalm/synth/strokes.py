"""A batch of patterns as geometry, between sampling and drawing."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fastpalm.ops import rasterize_bezier, rasterize_segments
from fastpalm.ops.checks import LONGEST_SIDE, check_beside, checked_count
from fastpalm.ops.vessels import transform
from fastpalm.synth.paper import on_paper

PIXEL = 1 / 256  # the papers give widths and shifts in pixels of a 256 canvas


def checked_side(size: int) -> int:
    return checked_count("size", size, LONGEST_SIDE)


@dataclass(frozen=True)
class Strokes:
    """Strokes on the unit square, with y down. Width 0 marks padding and strokes left out."""

    control: Tensor  # (B, S, 2, 2) for segments or (B, S, 3, 2) for quadratic curves
    widths: Tensor  # (B, S)
    darkness: Tensor | None = None  # (B, S), from 0 to 1; None is black
    blurred: Tensor | None = None  # (B,) bool: which pictures get a mean blur, 3x3 at 256

    def warped(self, matrix: Tensor) -> Self:
        """Map each picture by a matrix on (x, y, 1): affine (B, 2, 3) or perspective (B, 3, 3).

        Widths follow the local scale. A perspective map moves a curve's control points, which is
        exact for segments and close for curves while it is mild.
        """
        perspective = isinstance(matrix, Tensor) and matrix.shape[1:2] == (3,)
        check_beside("matrix", matrix, (len(self.control), 2 + perspective, 3), self.control)
        matrix = matrix.to(self.control.dtype)
        control = transform(matrix, self.control)
        if perspective:
            top, middle, bottom = matrix.unbind(1)
            terms = top * torch.linalg.cross(middle, bottom)
            w = control[:, :, 0, 2]
            area = (terms[:, :1] + terms[:, 1:2] + terms[:, 2:]) / (w * w * w)
            control = control[..., :2] / control[..., 2:]
        else:
            area = matrix[:, 0, :1] * matrix[:, 1, 1:2] - matrix[:, 0, 1:2] * matrix[:, 1, :1]
        return replace(self, control=control, widths=self.widths * area.abs().sqrt())

    def draw(self, size: int = 256) -> Tensor:
        """Return (B, 1, size, size), dark on white. Gradients reach the geometry."""
        size = checked_side(size)
        rasterize = rasterize_segments if self.control.shape[2] == 2 else rasterize_bezier
        ink = rasterize(self.control * size, self.widths * size, size, self.darkness)
        return on_paper(ink, self.blurred, 3 * PIXEL * size)
