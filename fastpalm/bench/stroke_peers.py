"""Strokes as a skilled user of OpenCV, Skia or Matplotlib would draw them.

Each takes `control` (B, S, 2 or 3, 2) and `widths` (B, S), and returns (B, 1, size, size) float32.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
Painter = Callable[[Array, Array], Array]  # one image's strokes to its 8-bit picture

_FRACTION_BITS = 4
_T = np.linspace(0, 1, 13, dtype=np.float32)[:, None]  # the fewest pieces that still look curved
_QUADRATIC = np.hstack([(1 - _T) ** 2, 2 * _T * (1 - _T), _T**2])


def _batch(paint: Painter, control: Array, widths: Array, size: int) -> Tensor:
    out = np.empty((len(control), 1, size, size), np.float32)
    for image, points, width in zip(out, control, widths, strict=True):
        np.multiply(paint(points[width > 0], width[width > 0]), np.float32(1 / 255), out=image[0])
    return torch.from_numpy(out)


def opencv(size: int) -> Callable[[Array, Array], Tensor]:
    canvas = np.empty((size, size), np.uint8)

    def paint(lines: Array, thickness: Array) -> Array:
        canvas.fill(0)
        for each in set(thickness.tolist()):
            alike: Any = lines[thickness == each]
            cv2.polylines(canvas, alike, False, 255, each, cv2.LINE_AA, _FRACTION_BITS)
        return canvas

    def draw(control: Array, widths: Array) -> Tensor:
        points = _QUADRATIC @ control if control.shape[2] == 3 else control
        fixed = np.rint((points - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        # Its anti-aliasing adds more than a pixel to a line's width.
        thickness = np.where(widths > 0, np.maximum(widths - 1, 1), 0).astype(np.int32)
        return _batch(paint, fixed, thickness, size)

    return draw


def skia(size: int) -> Callable[[Array, Array], Tensor]:
    import skia

    pixels = np.empty((size, size), np.uint8)
    canvas = skia.Canvas(pixels, colorType=skia.kAlpha_8_ColorType)
    pen = skia.Paint(
        AntiAlias=True, Style=skia.Paint.kStroke_Style, StrokeCap=skia.Paint.kRound_Cap
    )

    def paint(control: Array, widths: Array) -> Array:
        pixels.fill(0)
        for points, width in zip(
            control.reshape(len(control), -1).tolist(), widths.tolist(), strict=True
        ):
            pen.setStrokeWidth(width)
            if len(points) == 4:
                canvas.drawLine(*points, pen)
            else:
                canvas.drawPath(skia.Path().moveTo(*points[:2]).quadTo(*points[2:]), pen)
        return pixels

    return lambda control, widths: _batch(paint, control, widths, size)


def matplotlib(size: int) -> Callable[[Array, Array], Tensor]:
    """The library that the papers' authors use, though with one figure for all and no file."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.collections import PathCollection
    from matplotlib.figure import Figure
    from matplotlib.path import Path
    from matplotlib.transforms import Affine2D

    figure = Figure((size / 72, size / 72), dpi=72, facecolor="black")  # a point is a pixel
    canvas: Any = FigureCanvasAgg(figure)
    strokes = PathCollection(
        [], facecolors="none", edgecolors="white", capstyle="round", snap=False
    )
    strokes.set_transform(Affine2D().scale(1, -1).translate(0, size))
    figure.add_artist(strokes)

    def paint(control: Array, widths: Array) -> Array:
        codes = [Path.MOVETO, *([Path.LINETO] if control.shape[1] == 2 else [Path.CURVE3] * 2)]
        strokes.set_paths([Path(points, codes) for points in control])
        strokes.set_linewidth(widths.tolist())
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., 0]

    return lambda control, widths: _batch(paint, control, widths, size)
