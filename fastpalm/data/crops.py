"""Random crops of a batch, on its device."""

import torch
from torch import Tensor


def random_crops(images: Tensor, size: int, mirror: bool) -> Tensor:
    """Cut size x size from each of (N, C, H, W) images at its own place, and mirror half if asked.

    An image's channels stay together: to crop pairs alike, stack them as channels.
    """
    count, channels, height, width = images.shape
    if not 1 <= size <= min(height, width):
        raise ValueError(f"a crop of {size} does not fit images of {height}x{width}")
    steps, shape = torch.arange(size, device=images.device), (count, 1, 1, 1)
    top = torch.randint(height - size + 1, shape, device=images.device)
    columns = torch.randint(width - size + 1, shape, device=images.device) + steps
    if mirror:
        flipped = torch.rand(shape, device=images.device) < 0.5
        columns = torch.where(flipped, columns.flip(3), columns)
    places = ((top + steps[:, None]) * width + columns).flatten(2).expand(-1, channels, -1)
    return images.flatten(2).gather(2, places).view(count, channels, size, size)
