"""LSAP-PV's vein pattern extraction module: the two generators of a CycleGAN."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fastpalm.models.images import at_size, few_at_a_time, luma
from fastpalm.models.layers import Emphasis
from fastpalm.models.model import Model
from fastpalm.models.resnet import ResNetLayers
from fastpalm.ops.checks import check_image


@dataclass(frozen=True, kw_only=True)
class VpemSpec:
    """`VpemConfig` explains the fields."""

    size: int
    widths: tuple[int, ...]
    blocks: int
    norm: bool
    folded: bool
    emphasis: float
    tanh: bool


class _FromWhite(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.float() + 1


class Vpem(Model[VpemSpec]):
    """Both generators map (N, 1, size, size) to the same, with black -1 and white 1."""

    spec_type = VpemSpec

    def __init__(self, spec: VpemSpec) -> None:
        super().__init__(spec)
        parts = ResNetLayers(spec.widths, spec.norm, spec.folded, blur=False)

        def resnet() -> list[nn.Module]:
            encoder = [parts.pad(), *parts.stem(), *parts.downs()]
            return [*encoder, *parts.blocks(spec.blocks), *parts.ups_and_head()]

        sharpen, soften = (Emphasis(spec.size, spec.emphasis, inverse=way) for way in (False, True))
        self.to_pattern = nn.Sequential(
            sharpen, *resnet(), nn.Tanh() if spec.tanh else _FromWhite()
        )
        self.to_image = nn.Sequential(*resnet(), soften, nn.Tanh())

    @torch.no_grad()
    def patterns(self, images: Tensor) -> Tensor:
        """Map (N, 1 or 3, H, W) in [0, 1] to (N, 1, H, W) float32 in [0, 1], dark on white."""
        check_image(images)
        if not len(images):  # which PixelUnshuffle gets wrong
            return images[:, :1].float()
        return few_at_a_time(self._patterns, images, self.spec.size)

    def _patterns(self, images: Tensor) -> Tensor:
        found = self.to_pattern(at_size(luma(images.float()), self.spec.size) * 2 - 1).float()
        return at_size(found.clamp(-1, 1) / 2 + 0.5, (images.shape[2], images.shape[3]))
