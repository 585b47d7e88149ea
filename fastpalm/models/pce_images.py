"""PCE images: a palm's creases as PCE-Palm's networks see them, -1 on creases and 1 elsewhere."""

from typing import Literal

from torch import Tensor

from fastpalm.models.images import at_size, local_means, luma
from fastpalm.ops import binarize_top, pcem

Labels = Literal["paper", "release-loss", "release-labels", "no-lines"]

_PCEM_SIZE = 256


def for_pcem(images: Tensor) -> Tensor:
    """Return palms in grey, at the size that PCEM's filters are made for."""
    return at_size(luma(images), _PCEM_SIZE)


def crease_masks(images: Tensor, labels: Labels = "paper") -> Tensor:
    """Map palms (N, C, H, W) in any range to (N, 1, 256, 256): 1 on creases, else 0."""
    grey = for_pcem(images)
    if labels == "no-lines":
        return binarize_top(local_means(grey, 11) - grey)
    return pcem(grey, preset=labels)


def pce_images(masks: Tensor, size: int) -> Tensor:
    return 1 - 2 * at_size(masks, size)
