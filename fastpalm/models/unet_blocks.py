"""Faster stand-ins for parts of diffusers' U-Net, with the same weights under the same names."""

from typing import Any

from torch import Tensor, nn

from fastpalm.ops.norms import normed_silu


class _Block(nn.Module):
    """A `ResnetBlock2D` that scales and shifts. Unlike it, this stays channels-last in training."""

    norm1: nn.GroupNorm
    conv1: nn.Module
    time_emb_proj: nn.Module
    norm2: nn.GroupNorm
    dropout: nn.Module
    conv2: nn.Module
    nonlinearity: nn.Module
    conv_shortcut: nn.Module

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        for name, layer in block.named_children():
            self.add_module(name, layer)
        if block.conv_shortcut is None:
            self.conv_shortcut = nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        y = self.conv1(normed_silu(x, self.norm1))
        y = normed_silu(y, self.norm2, self.time_emb_proj(self.nonlinearity(embedding)))
        out: Tensor = self.conv_shortcut(x) + self.conv2(self.dropout(y))
        return out


class _LastNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return normed_silu(x, self)


def fuse_norms(unet: Any) -> None:
    """Change a `UNet2DModel` that has yet to be given its weights."""
    last = unet.conv_norm_out
    unet.conv_norm_out = _LastNorm(last.num_groups, last.num_channels, last.eps)
    unet.conv_act = nn.Identity()
    for level in [module for module in unet.modules() if hasattr(module, "resnets")]:
        level.resnets = nn.ModuleList(map(_Block, level.resnets))
