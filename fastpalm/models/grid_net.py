"""Our small backbone, which describes each cell of a grid over the palm by the texture near it.

No weight belongs to a place, so it can learn what tells skin apart but not whose skin it saw.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATCH, CELL = 4, 16  # pixels a side: what the first layer takes as one, and a cell of the grid

_MOMENTUM = 0.1
_GREY_LEVEL = 1 / 255


def _gaussian(before: int, after: int, deviation: float) -> Tensor:
    """Return (after, before): resamples an axis through a blur, in steps of the coarser side."""
    places = [(torch.arange(count) + 0.5) / count for count in (after, before)]
    distances = (places[0][:, None] - places[1]) * min(before, after)
    weights = (-0.5 * (distances / deviation).square()).softmax(1)
    return F.threshold(weights, 1e-6, 0)  # subnormal numbers are slow


class LocalContrast(nn.Module):
    """Takes away the local mean of (N, 1, size, size) in [0, 1], and divides by local contrast."""

    near: Tensor
    wide: Tensor
    back: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        coarse = min(size, 32)
        self.register_buffer("near", _gaussian(size, coarse, 0.8), persistent=False)
        self.register_buffer("wide", _gaussian(size, coarse, 2), persistent=False)
        self.register_buffer("back", _gaussian(coarse, size, 0.6), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # lines are a few levels deep
            images = images - images.mean((2, 3), keepdim=True)  # so a flat image stays flat
            detail = images - self.back @ (self.near @ images @ self.near.T) @ self.back.T
            variance = self.wide @ detail.square() @ self.wide.T + _GREY_LEVEL**2
            return detail * (self.back @ variance.rsqrt() @ self.back.T)


class Grid(nn.Module):
    """Pools a map of features into cells. The embedding is all of them, each of unit length."""

    pooling: Tensor
    usual: Tensor

    def __init__(self, size: int, side: int, channels: int) -> None:
        super().__init__()
        # Smooth and overlapping, so that a shift of the palm changes the embedding little.
        along = _gaussian(side, size // CELL, 0.5)
        self.register_buffer("pooling", torch.kron(along, along), persistent=False)
        self.register_buffer("usual", torch.zeros(len(self.pooling), channels))

    def forward(self, features: Tensor) -> Tensor:
        cells = (self.pooling @ features.permute(0, 2, 3, 1).flatten(1, 2)).float()
        # What a whole image shares is its camera's, and what all images share is no one's.
        cells, usual = cells - cells.mean(1, keepdim=True), self.usual
        if self.training:
            usual = cells.mean(0)
            self.usual.lerp_(usual.detach(), _MOMENTUM)
        return F.normalize(cells - usual, dim=2).flatten(1)


class GridNet(Grid):
    """(N, 1, size, size) -> (N, cells x widths[-1])."""

    def __init__(self, size: int, widths: tuple[int, ...]) -> None:
        super().__init__(size, size // (2 * PATCH), widths[-1])
        layers: list[nn.Module] = []
        for at, (before, after) in enumerate(zip((PATCH**2, *widths), widths, strict=False)):
            kernel, stride = 3 if at < len(widths) - 1 else 1, 2 if at == 1 else 1
            layers += [nn.Conv2d(before, after, kernel, stride, kernel // 2), nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        patches = F.pixel_unshuffle(x, PATCH).contiguous(memory_format=torch.channels_last)
        return super().forward(self.layers(patches))
