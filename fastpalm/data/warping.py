"""Resamples each image of a batch through its own affine map."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor


def _centres(count: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / count - 1, 1 - 1 / count, count, device=device)


def warped(
    images: Tensor, matrices: Tensor, padding: Literal["zeros", "border", "reflection"]
) -> Tensor:
    """Return (N, C, H, W) float32, bilinear. Each of (N, 2, 3) matrices says where a pixel reads.

    They act on (x, y, 1), from -1 to 1 across the image, with y down.
    """
    # Not `affine_grid`, whose matrix product autocast and TF32 round by a good part of a pixel.
    by_x, by_y, offset = matrices.float()[..., None, None].unbind(2)
    y, x = (_centres(side, images.device) for side in images.shape[2:])
    grid = (by_x * x + torch.addcmul(offset, by_y, y[:, None])).permute(0, 2, 3, 1)
    return F.grid_sample(images.float(), grid, padding_mode=padding, align_corners=False)
