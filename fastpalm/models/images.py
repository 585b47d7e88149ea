"""Brings a batch of images to the channels, the size and the number that a network takes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_CPU_PIXELS, _GPU_PIXELS = 2**19, 2**22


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
    shrunk = min(shape[0], images.shape[2]), min(shape[1], images.shape[3])
    for target, mode in ((shrunk, "area"), (shape, "bilinear")):
        if images.shape[2:] != target:
            images = F.interpolate(images, target, mode=mode)
    return images


def few_at_a_time(function: Callable[[Tensor], Tensor], images: Tensor, size: int) -> Tensor:
    """Apply a network that works at this size to any number of images, in bounded memory."""
    count = max((_CPU_PIXELS if images.is_cpu else _GPU_PIXELS) // size**2, 1)
    return torch.cat([function(batch) for batch in torch.split(images, count)])


def local_means(images: Tensor, side: int, stride: int = 1) -> Tensor:
    """Average the pixels that lie in the image, in squares of an odd side."""
    # torch 2.11 on CUDA gives a padded pool of channels-last input wrong gradients.
    planes = images.clone(memory_format=torch.contiguous_format)
    return F.avg_pool2d(planes, side, stride, side // 2, count_include_pad=False)
