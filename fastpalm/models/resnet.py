"""The layers of CycleGAN's and CUT's residual network, from one channel to one channel."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from fastpalm.models.layers import BlurPool, ChannelsLast, instance_norm


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x.add(super().forward(x))  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class ResNetLayers:
    """Each width after the first halves the image: by strides or, with `blur`, as CUT does.

    `folded` is far cheaper. Its ends are 3x3 convolutions on squares of 2x2 pixels, in place of
    7x7 ones on pixels, and it pads with zeros.
    """

    widths: tuple[int, ...]
    norm: bool
    folded: bool
    blur: bool

    def _activated(self, layer: nn.Module, width: int) -> list[nn.Module]:
        return [layer, instance_norm(width, self.norm), nn.ReLU(inplace=True)]

    def pad(self) -> nn.Module:
        return nn.Identity() if self.folded else nn.ReflectionPad2d(3)

    def stem(self) -> list[nn.Module]:
        width = self.widths[0]
        layer = nn.Conv2d(4, width, 3, 1, 1) if self.folded else nn.Conv2d(1, width, 7)
        return [
            *[nn.PixelUnshuffle(2)] * self.folded,
            ChannelsLast(),
            *self._activated(layer, width),
        ]

    def downs(self) -> list[nn.Module]:
        return [
            nn.Sequential(
                *self._activated(nn.Conv2d(before, width, 3, 1 if self.blur else 2, 1), width),
                *[BlurPool()] * self.blur,
            )
            for before, width in pairwise(self.widths)
        ]

    def blocks(self, count: int) -> list[nn.Module]:
        width = self.widths[-1]

        def layer() -> list[nn.Module]:
            mode: Literal["zeros", "reflect"] = "zeros" if self.folded else "reflect"
            return self._activated(nn.Conv2d(width, width, 3, 1, 1, padding_mode=mode), width)

        return [_Residual(*layer(), *layer()[:-1]) for _ in range(count)]

    def ups_and_head(self) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for before, width in pairwise(reversed(self.widths)):
            if self.blur:
                layers.append(nn.Upsample(scale_factor=2, mode="bilinear"))
                layers += self._activated(nn.Conv2d(before, width, 3, 1, 1), width)
            else:
                layers += self._activated(nn.ConvTranspose2d(before, width, 3, 2, 1, 1), width)
        if self.folded:
            return [*layers, nn.Conv2d(self.widths[0], 4, 3, 1, 1), nn.PixelShuffle(2)]
        return [*layers, self.pad(), nn.Conv2d(self.widths[0], 1, 7)]
