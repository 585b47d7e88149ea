"""Finds what is white in a file of more than 8 bits.

Cameras put 12 bits in files of 16, and floats are often levels and not shares. Each file is judged
alone, so that it reads the same in every set and pair. The whites lie far enough apart for that.
"""

import warnings

import numpy as np
from torch import Tensor

from fastpalm.data.images import Pixels, full_scale

_WHITES = (4095, 65535)
_FLOAT_WHITES = (1, 255, *_WHITES)
_OVERSHOOT = 2  # of floats, which filters and resizing leave above white
_DIMMEST, _SLACK = 0.25, 0.1


def at_own_white(pixels: Pixels) -> tuple[Pixels, int | None]:
    """Return pixels as shares of their white, and that white, unless their type's is theirs."""
    if pixels.dtype.itemsize == 1:
        return pixels, None
    brightest, own = float(pixels.max()), full_scale(pixels.dtype)
    if pixels.dtype.kind == "f":
        white = next((x for x in _FLOAT_WHITES if brightest <= x * _OVERSHOOT), own)
    else:
        white = min(next((x for x in _WHITES if brightest <= x), own), own)
    return (pixels, None) if white == own else (np.divide(pixels, white, dtype=np.float32), white)


def check_greys(images: Tensor) -> None:
    """10 bits look like a dim 12, and 14 like a dim 16, so those can only be told of."""
    if images.is_floating_point():
        darkest, brightest = float(images.min()), float(images.amax((1, 2, 3)).quantile(0.9))
        if darkest < -_SLACK or not _DIMMEST < brightest <= 1 + _SLACK:
            warnings.warn(
                f"the set's pixels run from {darkest:.3g} to about {brightest:.3g}, where networks "
                "take 0 for black and 1 for white: rescale its files, as 10 or 14 bits need",
                stacklevel=3,
            )
