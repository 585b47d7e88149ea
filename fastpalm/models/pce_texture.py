"""PCE-Palm's second stage: a modulated U-Net that puts skin on a PCE image, and its encoder."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.models.images import at_size
from fastpalm.models.layers import LEAK, Doubling, Emphasis, channels_last, instance_norm
from fastpalm.models.model import Model
from fastpalm.models.pce_images import Labels

_STYLE = 128
_GRAIN = 0.25  # so that, at the start, the pattern is not lost in it
_FIRST_DROPOUT = 5  # of the levels, counted from 1


@dataclass(frozen=True, kw_only=True)
class TextureSpec:
    """`PceTextureConfig` explains the fields."""

    size: int
    channels: int
    widths: tuple[int, ...]
    encoder_widths: tuple[int, ...]
    encoder_size: int
    latent: int
    norm: bool
    bilinear: bool
    grain: bool
    emphasis: float
    labels: Labels


class _EncoderBlock(nn.Module):
    def __init__(self, before: int, width: int, norm: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for after in (before, width):
            layers += [instance_norm(before, norm), nn.LeakyReLU(LEAK)]
            layers.append(nn.Conv2d(before, after, 3, 1, 1))
        self.branch = nn.Sequential(*layers, nn.AvgPool2d(2))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(before, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.branch(x), self.shortcut(x))


class StyleEncoder(nn.Module):
    def __init__(self, spec: TextureSpec) -> None:
        super().__init__()
        self.size, widths = spec.encoder_size, spec.encoder_widths
        self.features = nn.Sequential(
            nn.Conv2d(spec.channels, widths[0], 4, 2, 1),
            *(_EncoderBlock(*pair, spec.norm) for pair in pairwise(widths)),
            nn.LeakyReLU(LEAK),
        )
        self.moments = nn.Linear(widths[-1], 2 * spec.latent)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map (N, C, H, W) in [-1, 1] to z's mean and log variance, each (N, latent)."""
        features = self.features(channels_last(at_size(images, self.size))).mean((2, 3))
        mean, log_variance = self.moments(features).to(images.dtype).chunk(2, 1)
        return mean, log_variance


class _Modulation(nn.Module):
    def __init__(self, width: int, norm: bool) -> None:
        super().__init__()
        self.norm = instance_norm(width, norm, affine=True)
        self.from_style = nn.Linear(_STYLE, 2 * width, bias=False)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.from_style(style)[..., None, None].chunk(2, 1)
        return torch.addcmul(shift, self.norm(x), 1 + scale)


def _enlarging(before: int, width: int, bilinear: bool) -> nn.Module:
    if bilinear:
        enlarge = nn.Upsample(scale_factor=2, mode="bilinear")
        return nn.Sequential(enlarge, nn.Conv2d(before, width, 3, 1, 1))
    return Doubling(before, width)


class _Level(nn.Module):
    """A level of the U-Net after the first, with all that lie within it."""

    def __init__(self, spec: TextureSpec, number: int) -> None:
        super().__init__()
        outer, width = spec.widths[number - 2 : number]
        last, side = number == len(spec.widths), spec.size >> (number - 1)
        self.noise_gain = nn.Parameter(torch.zeros(()))
        self.down = nn.Conv2d(outer, width, 4, 2, 1)
        self.down_style = None if last else _Modulation(width, spec.norm)
        self.inner = None if last else _Level(spec, number + 1)
        self.up = _enlarging(width if last else 2 * width, outer, spec.bilinear)
        self.up_style = _Modulation(outer, spec.norm)
        self.drops = number >= _FIRST_DROPOUT and not last
        self.noise_shapes: list[tuple[int, int, int]] = [(1, side, side)]
        self.noise_shapes += self.inner.noise_shapes if self.inner else []
        self.noise_shapes += [(outer, side, side)] * self.drops

    def forward(self, x: Tensor, style: Tensor, noise: Iterator[Tensor]) -> Tensor:
        y = self.down(F.leaky_relu(x + (self.noise_gain * next(noise)).to(x.dtype), LEAK))
        if self.inner is not None and self.down_style is not None:
            y = self.inner(self.down_style(y, style), style, noise)
        y = self.up_style(self.up(y.relu()), style)
        if self.drops:
            y = y * (next(noise) > 0) * 2
        return torch.cat([x, y], 1)


class ModulatedUNet(nn.Module):
    def __init__(self, spec: TextureSpec) -> None:
        super().__init__()
        self.grain = spec.grain
        self.style = nn.Sequential(
            nn.Linear(spec.latent, _STYLE), nn.ReLU(), nn.Linear(_STYLE, _STYLE), nn.ReLU()
        )
        self.down = nn.Conv2d(1 + spec.grain, spec.widths[0], 4, 2, 1)
        self.inner = _Level(spec, 2)
        self.up = _enlarging(2 * spec.widths[0], spec.channels, spec.bilinear)
        self.soften = Emphasis(spec.size, spec.emphasis, inverse=True)
        self._shapes = [(1, spec.size, spec.size)] * spec.grain + self.inner.noise_shapes
        self._counts = [math.prod(shape) for shape in self._shapes]
        self.noise_count = sum(self._counts)

    def forward(self, patterns: Tensor, z: Tensor, noise: Tensor | None = None) -> Tensor:
        """Map PCE images (N, 1, size, size) and z (N, latent) to palms in [-1, 1].

        `noise` (N, noise_count), standard normal, decides the noise planes and the dropout, which
        are on in eval mode too. It is drawn here if it is not given.
        """
        if noise is None:
            noise = torch.randn(len(z), self.noise_count, device=z.device)
        parts = zip(noise.split_with_sizes(self._counts, 1), self._shapes, strict=True)
        planes = iter([part.view(len(z), *shape) for part, shape in parts])
        style = self.style(F.normalize(z) * math.sqrt(z.shape[1]))
        x = torch.cat([patterns, _GRAIN * next(planes)], 1) if self.grain else patterns
        x = self.inner(self.down(channels_last(x)), style, planes)
        return torch.tanh(self.soften(self.up(x.relu())))


class TextureRenderer(Model[TextureSpec]):
    spec_type = TextureSpec

    def __init__(self, spec: TextureSpec) -> None:
        super().__init__(spec)
        self.encoder, self.generator = StyleEncoder(spec), ModulatedUNet(spec)

    def forward(
        self, patterns: Tensor, z: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """Map patterns (N, 1, H, W) in [0, 1], dark on white, to (N, C, size, size) in [0, 1]."""
        if z is None:
            z = torch.randn(len(patterns), self.spec.latent, device=patterns.device)
        palms: Tensor = self.generator(at_size(patterns, self.spec.size) * 2 - 1, z, noise)
        return (palms + 1) / 2
