"""Brings a batch of images to the channels and the size that a network takes."""

import torch.nn.functional as F
from torch import Tensor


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
