"""PCE images: a palm's creases as PCE-Palm's networks see them, -1 on creases and 1 elsewhere."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from fastpalm.ops import binarize_top, pcem

Labels = Literal["paper", "release-loss", "release-labels", "no-lines"]

PCEM_SIZE = 256  # the side that PCEM's filters are made for


def luma(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    if images.shape[1] != 3:
        raise ValueError(f"images must have 1 or 3 channels, got {images.shape[1]}")
    red, green, blue = images.chunk(3, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def at_size(images: Tensor, size: int | tuple[int, int]) -> Tensor:
    """Resize (N, C, H, W): bilinearly when enlarging, and by the mean over areas when shrinking."""
    shape = (size, size) if isinstance(size, int) else size
    if images.shape[2:] == shape:
        return images
    shrinks = shape[0] <= images.shape[2] and shape[1] <= images.shape[3]
    resized: Tensor = F.interpolate(images, shape, mode="area" if shrinks else "bilinear")
    return resized


def crease_masks(images: Tensor, labels: Labels = "paper") -> Tensor:
    """Map palms (N, C, H, W) in any range to (N, 1, 256, 256): 1 on creases, else 0."""
    grey = at_size(luma(images), PCEM_SIZE)
    if labels == "no-lines":
        return binarize_top(F.avg_pool2d(grey, 11, 1, 5, count_include_pad=False) - grey)
    return pcem(grey, preset=labels)


def pce_images(masks: Tensor, size: int) -> Tensor:
    return 1 - 2 * at_size(masks, size)
