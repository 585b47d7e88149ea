"""Layers and first weights that the generators' networks share."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEAK = 0.2
_FEW = 4  # channels
Initializer = Callable[[Tensor], object]


def instance_norm(width: int, wanted: bool = True, *, affine: bool = False) -> nn.Module:
    return nn.InstanceNorm2d(width, affine=affine) if wanted else nn.Identity()


def faint_xavier(weight: Tensor) -> None:
    nn.init.xavier_normal_(weight, gain=0.02)


def faint_normal(weight: Tensor) -> None:
    nn.init.normal_(weight, std=0.02)


def initialize(network: nn.Module, initializer: Initializer) -> None:
    """Start every convolution and linear layer from the initializer and a bias of 0."""
    for layer in network.modules():
        if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)):
            initializer(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class Doubling(nn.ConvTranspose2d):
    """The transposed 4x4 convolution of stride 2."""

    def __init__(self, before: int, after: int, bias: bool = True) -> None:
        super().__init__(before, after, 4, 2, 1, bias=bias)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.out_channels > _FEW or not x.is_cpu or not x.numel():
            return super().forward(x, output_size)
        # A CPU's vectors run along the channels, so give them a 2x2 square's pixels as channels.
        taps = self.weight.reshape(self.in_channels, -1, 2, 2, 2, 2).flip(2, 4)
        bias = None if self.bias is None else self.bias.repeat_interleave(4)
        squares = F.conv2d(x, taps.permute(1, 3, 5, 0, 2, 4).flatten(0, 2), bias, padding=1)
        return F.pixel_shuffle(squares, 2)[..., 1:-1, 1:-1]


class BlurPool(nn.Module):
    """Halves a map under the filter [1 2 1] / 4, which is two means of 2 in turn."""

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(F.avg_pool2d(F.pad(x, (1, 1, 1, 1), mode="reflect"), 2, 1), 2)


def cosines(count: int) -> Tensor:
    """Return the orthonormal DCT-II, one frequency a row."""
    places = torch.arange(count, dtype=torch.float64)
    return F.normalize(torch.cos(places[:, None] * (places + 0.5) * (math.pi / count))).float()


class Emphasis(nn.Module):
    """Scales each cosine wave of an image by sqrt(1 + (gain * f)²), with f = 1 at Nyquist's rate.

    A palm's fine lines are far fainter than its shading. This lets networks see and draw both
    at about one strength. A gain of 0 changes nothing.
    """

    waves: Tensor
    factors: Tensor

    def __init__(self, size: int, gain: float, *, inverse: bool = False) -> None:
        super().__init__()
        self.gain = gain
        rates = torch.arange(size, dtype=torch.float64)[:, None] / size
        factors = (1 + gain**2 * (rates**2 + rates.T**2)) ** (-0.5 if inverse else 0.5)
        self.register_buffer("waves", cosines(size), persistent=False)
        self.register_buffer("factors", factors.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.waves.dtype)
        if not self.gain:
            return x
        with torch.autocast(x.device.type, enabled=False):
            spectrum = self.waves @ x @ self.waves.T
            return self.waves.T @ (spectrum * self.factors) @ self.waves


def channels_last(x: Tensor) -> Tensor:
    """Unlike `contiguous`, this sets the strides of one channel too, which convolutions go by."""
    return x.to(memory_format=torch.channels_last, copy=True)


class ChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return channels_last(x)
