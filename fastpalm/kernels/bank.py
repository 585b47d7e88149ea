"""The one definition of the line filters: taps, weights and the blur in front of them."""

import functools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Padding = Literal["replicate", "zeros", "reflect", "symmetric"]
Profile = Literal["gaussian", "constant"]
Blur = Literal["none", "mean", "gaussian"]

# A crease energy this near to 0, relative to its plane's largest |pixel|, may be round-off alone.
# In units of the sums' machine epsilon.
ROUND_OFF = 16
FLOAT32_ROUND_OFF = ROUND_OFF * float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)  # hashed by identity: `line_filter` makes one of each
class LineFilter:
    """A bank of symmetric lines, over x or, where there is a blur, over blur(x) - x.

    Direction k's response at p is
    weights[0] * x[p] + sum(weights[t] * (x[p + offsets[k][t - 1]] + x[p - offsets[k][t - 1]])).
    Adding in that order, outward from the centre, keeps mirrored directions exactly tied.
    """

    offsets: tuple[tuple[tuple[int, int], ...], ...]  # [direction][t - 1] = (dy, dx), dilated
    weights: tuple[float, ...]  # [t], from the centre outward
    blur: tuple[float, ...]  # the same for each axis of the separable blur; empty for none
    dilation: int
    padding: Padding  # for the blur, then again for the lines

    @property
    def reach(self) -> int:
        """How far the farthest line tap lies from its pixel, along either axis."""
        return (len(self.weights) - 1) * self.dilation

    @property
    def blur_reach(self) -> int:
        return max(len(self.blur) - 1, 0)

    @property
    def taps(self) -> int:
        return len(self.offsets) * (2 * len(self.weights) - 1)

    def dense(self) -> NDArray[np.float64]:
        """Return the lines as (directions, K, K) convolution kernels, before dilation."""
        half = len(self.weights) - 1
        kernels = np.zeros((len(self.offsets), 2 * half + 1, 2 * half + 1))
        for kernel, line in zip(kernels, self.offsets, strict=True):
            rows, columns = np.array([(0, 0), *line]).T // self.dilation
            kernel[half + rows, half + columns] = kernel[half - rows, half - columns] = self.weights
        return kernels


def _half_window(half: int, sigma: float) -> tuple[float, ...]:
    """Return the centre and one side of a Gaussian window that sums to 1."""
    side = [math.exp(-(t * t) / (2 * sigma * sigma)) for t in range(1, half + 1)]
    total = 1 + 2 * math.fsum(side)
    return tuple(weight / total for weight in [1.0, *side])


def _half_line(half: int, angle: float, dilation: int) -> tuple[tuple[int, int], ...]:
    sin, cos = math.sin(angle), math.cos(angle)
    longer = cos if abs(sin) <= abs(cos) else sin
    return tuple(
        (round(t * sin / longer) * dilation, round(t * cos / longer) * dilation)
        for t in range(1, half + 1)
    )


_BLURS = {"none": (), "mean": _half_window(5, math.inf), "gaussian": _half_window(15, 5.0)}


@functools.cache
def line_filter(
    kernel_size: int, directions: int, dilation: int, padding: Padding, profile: Profile, blur: Blur
) -> LineFilter:
    """Return the filter for options that are already checked."""
    half = kernel_size // 2
    angles = (math.pi * k / directions for k in range(directions))
    return LineFilter(
        offsets=tuple(_half_line(half, angle, dilation) for angle in angles),
        weights=_half_window(half, half / 2 if profile == "gaussian" else math.inf),
        blur=_BLURS[blur],
        dilation=dilation,
        padding=padding,
    )
