"""Finds what is white in files of more than 8 bits.

Cameras put 10, 12 or 14 bits in files of 16, and floats are often levels and not shares.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from fastpalm.data.images import Pixels, full_scale

_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_SLACK = 0.1  # of the way from black to white


class Depth(NamedTuple):
    dtype: np.dtype[Any]
    brightest: float

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        return cls(pixels.dtype, 255 if pixels.dtype == np.uint8 else float(pixels.max()))


def _white(dtype: np.dtype[Any], brightest: float) -> int:
    if dtype.kind == "f" and brightest <= 1 + _SLACK:
        return 1
    fitting = (
        x for x in _WHITES if brightest <= x and (dtype.kind == "f" or x < full_scale(dtype))
    )
    return next(fitting, full_scale(dtype))


def stretch_to_white(images: Sequence[Tensor] | Tensor, depths: Sequence[Depth]) -> list[int]:
    """Scale `to_tensor`'s images in place, alike for files of one type. Return the whites found.

    White is that of the fewest bits which hold the brightest pixel of them all.
    """
    by_type, found = defaultdict(list), []
    for index, depth in enumerate(depths):
        by_type[depth.dtype].append(index)
    by_type.pop(np.dtype(np.uint8), None)
    for dtype, indices in by_type.items():
        brightest = max(depths[index].brightest for index in indices)
        if (white := _white(dtype, brightest)) != full_scale(dtype):
            found.append(white)
            for index in indices:
                images[index].mul_(full_scale(dtype) / white)
        darkest, top = min(float(images[index].min()) for index in indices), brightest / white
        if darkest < -_SLACK or not _SLACK < top <= 1 + _SLACK:
            warnings.warn(
                f"{dtype} pixels run from {darkest:.3g} to {top:.3g}, where networks take 0 for "
                "black and 1 for white: rescale these files before using one",
                stacklevel=3,
            )
    return found
