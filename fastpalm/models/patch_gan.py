"""Discriminators that score overlapping patches."""

from collections.abc import Sequence

from torch import Tensor, nn

from fastpalm.models.images import local_means
from fastpalm.models.layers import (
    LEAK,
    BlurPool,
    Emphasis,
    channels_last,
    initialize,
    instance_norm,
)


def _patch_gan(channels: int, widths: Sequence[int], norm: bool, blur: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for level, (before, width) in enumerate(zip([channels, *widths], widths, strict=False)):
        halves = level < len(widths) - 1
        layers.append(nn.Conv2d(before, width, 4, 2 if halves and not blur else 1, 1))
        layers += [instance_norm(width, norm and level > 0), nn.LeakyReLU(LEAK, inplace=True)]
        layers += [BlurPool()] * (halves and blur)
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 4, 1, 1))


class PatchGans(nn.Module):
    """One PatchGAN for each list of widths. Each after the first sees the image halved again.

    Every width but the last halves the map: by its stride or, with `blur`, by blur-pooling.
    """

    def __init__(
        self,
        channels: int,
        size: int,
        *widths: Sequence[int],
        norm: bool = True,
        blur: bool = False,
        emphasis: float = 0.0,
    ) -> None:
        super().__init__()
        self.emphasis = Emphasis(size, emphasis)
        self.scales = nn.ModuleList(_patch_gan(channels, each, norm, blur) for each in widths)
        if not norm:  # torch's own start fades with depth
            initialize(self, lambda weight: nn.init.kaiming_normal_(weight, LEAK))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Map (N, C, size, size) in [-1, 1] to a map of scores (N, 1, h, w) for each scale."""
        images = self.emphasis(images)
        scores: list[Tensor] = []
        for scale in self.scales:
            if scores:
                images = local_means(images, 3, 2)
            scores.append(scale(channels_last(images)).to(images.dtype))
        return scores
