"""PCE-Palm's first stage: CUT's generator with LFEBs, from drawn curves to PCE images."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from fastpalm.models.layers import channels_last
from fastpalm.models.model import Model
from fastpalm.models.pce_images import Labels
from fastpalm.models.resnet import ResNetLayers
from fastpalm.nn import LFEB

Lfeb = Literal["paper", "release", "none"]


@dataclass(frozen=True, kw_only=True)
class CreaseSpec:
    """`PceCreasesConfig` explains the fields."""

    size: int
    widths: tuple[int, ...]
    blocks: int
    norm: bool
    folded: bool
    grain: int
    shortcut: float
    lfeb: Lfeb
    family: str
    labels: Labels

    @property
    def layers(self) -> ResNetLayers:
        return ResNetLayers(self.widths, self.norm, self.folded, blur=not self.folded)


def _lfeb(kind: Lfeb) -> nn.Module:
    if kind == "release":
        return LFEB(1, directions=6, polarity="dark").requires_grad_(False)
    return LFEB(1, polarity="dark") if kind == "paper" else nn.Identity()


class CreaseEncoder(nn.Module):
    def __init__(self, spec: CreaseSpec) -> None:
        super().__init__()
        layers = spec.layers
        stem = nn.Sequential(_lfeb(spec.lfeb), *layers.stem())
        blocks = nn.Sequential(*layers.blocks(spec.blocks // 2))
        self.stages = nn.ModuleList([layers.pad(), stem, *layers.downs(), blocks])
        self.tap_widths = [1, *spec.widths, spec.widths[-1]]

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the maps that PatchNCE compares. The decoder takes the last."""
        taps = [x]
        for stage in self.stages:
            taps.append(stage(taps[-1]))
        return taps[1:]


class CreaseDecoder(nn.Module):
    def __init__(self, spec: CreaseSpec) -> None:
        super().__init__()
        layers, self.shortcut = spec.layers, spec.shortcut
        side = spec.size >> (len(spec.widths) - 1 + spec.folded)
        self.noise_shape = spec.grain, side, side
        # It enters after the last tap, or PatchNCE would match patches by their noise.
        self.grain = nn.Conv2d(spec.grain, spec.widths[-1], 3, 1, 1) if spec.grain else None
        self.layers = nn.Sequential(
            *layers.blocks(spec.blocks - spec.blocks // 2),
            *layers.ups_and_head(),
            _lfeb(spec.lfeb),
            nn.Conv2d(1, 1, 3, 1, 1),
        )

    def forward(self, source: Tensor, features: Tensor, noise: Tensor | None = None) -> Tensor:
        """`noise` is (N, *noise_shape), standard normal. It is drawn here if it is not given."""
        if self.grain is not None:
            if noise is None:
                noise = torch.randn(len(source), *self.noise_shape, device=source.device)
            features = features + self.grain(channels_last(noise))
        return torch.tanh(self.layers(features) + self.shortcut * source)


class CreaseTranslator(Model[CreaseSpec]):
    spec_type = CreaseSpec

    def __init__(self, spec: CreaseSpec) -> None:
        super().__init__(spec)
        self.encoder, self.decoder = CreaseEncoder(spec), CreaseDecoder(spec)

    def forward(self, curves: Tensor, noise: Tensor | None = None) -> Tensor:
        """Map (N, 1, size, size) in [0, 1], dark on white, to PCE images of the same kind."""
        source = curves * 2 - 1
        images: Tensor = self.decoder(source, self.encoder(source)[-1], noise)
        return (images + 1) / 2
