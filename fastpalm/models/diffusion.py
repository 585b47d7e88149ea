"""The conditional U-Net of LSAP-PV and Diff-Palm, which is Improved DDPM's."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from diffusers import UNet2DModel
from torch import Tensor, nn

from fastpalm.models.model import Model
from fastpalm.models.noise_schedule import NoiseSchedule, Prediction, Schedule
from fastpalm.models.unet_blocks import fuse_norms
from fastpalm.models.whitening import Whitening

Patterns = Literal["creases", "veins"]

HEADS = 4
_ZEROED = ("conv2", "to_out.0", "conv_out")  # the last layer of a block, of attention, of the net


@dataclass(frozen=True, kw_only=True)
class DenoiserSpec:
    size: int
    channels: int
    styles: int
    patterns: Patterns  # those of `pcem`, or of a VPEM run
    widths: tuple[int, ...]
    blocks: int
    groups: int
    middle: bool
    patch: int
    dropout: float
    schedule: Schedule
    prediction: Prediction
    learned_variance: bool
    whiten: bool


class Denoiser(Model[DenoiserSpec]):
    """Works between `encode` and `decode`: on pixels in [-1, 1], or on whitened images."""

    spec_type = DenoiserSpec

    def __init__(self, spec: DenoiserSpec) -> None:
        super().__init__(spec)
        self.schedule = NoiseSchedule(spec.schedule, spec.prediction)
        self.whitening = Whitening(spec.styles, spec.channels, spec.size) if spec.whiten else None
        self.unet = UNet2DModel(
            in_channels=(spec.channels + 1) * spec.patch**2,
            out_channels=(1 + spec.learned_variance) * spec.channels * spec.patch**2,
            down_block_types=("DownBlock2D",) * len(spec.widths),
            mid_block_type="UNetMidBlock2D" if spec.middle else None,
            up_block_types=("UpBlock2D",) * len(spec.widths),
            block_out_channels=spec.widths,
            layers_per_block=spec.blocks,
            dropout=spec.dropout,
            attention_head_dim=spec.widths[-1] // HEADS,
            norm_num_groups=spec.groups,
            attn_norm_num_groups=spec.groups,
            resnet_time_scale_shift="scale_shift",
            num_class_embeds=spec.styles,
        )
        fuse_norms(self.unet)
        for name, parameter in self.unet.named_parameters():
            if name.rpartition(".")[0].endswith(_ZEROED):
                nn.init.zeros_(parameter)

    def encode(self, images: Tensor, styles: Tensor) -> Tensor:
        """Take (N, C, size, size) in [0, 1] to where the noise is added."""
        return self.whitening.encode(images, styles) if self.whitening else 2 * images - 1

    def decode(self, clean: Tensor, styles: Tensor) -> Tensor:
        images = self.whitening.decode(clean, styles) if self.whitening else (clean + 1) / 2
        return images.clamp(0, 1)

    def forward(
        self, noisy: Tensor, patterns: Tensor, t: Tensor, styles: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the noise or velocity, and the variance's v, both float32 and like `noisy`.

        `patterns` is (N, 1, size, size) in [0, 1], dark on white; `t` and `styles` are (N,) int64.
        """
        if self.whitening:
            noisy = self.whitening.tilted(noisy)
        both = F.pixel_unshuffle(
            torch.cat([noisy, (2 * patterns - 1).to(noisy.dtype)], 1), self.spec.patch
        )
        out = self.unet(both.contiguous(memory_format=torch.channels_last), t, styles).sample
        out = F.pixel_shuffle(out, self.spec.patch).contiguous()
        predicted, v = (
            out.chunk(2, 1) if self.spec.learned_variance else (out, torch.ones_like(out))
        )
        if self.whitening:
            predicted = self.whitening.tilted(predicted, -1)
        return predicted.float(), v.float()
