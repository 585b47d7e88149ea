"""Thin modules over the line ops. They hold no filter tensors for a weight initializer to hit."""

import torch
from torch import Tensor, nn

from fastpalm.ops import lfeb, pcem
from fastpalm.ops.backends import Backend
from fastpalm.ops.checks import checked_count, checked_fraction
from fastpalm.ops.options import Polarity, Preset, lfeb_options, preset_options


class PCEM(nn.Module):
    """The palm crease extraction module: see `fastpalm.ops.pcem`. It has no parameters."""

    def __init__(
        self, fraction: float = 0.1, *, preset: Preset = "paper", backend: Backend = "auto"
    ) -> None:
        super().__init__()
        preset_options(preset, backend)
        self.fraction = checked_fraction(fraction)
        self.preset: Preset = preset
        self.backend: Backend = backend

    def forward(self, x: Tensor) -> Tensor:
        return pcem(x, fraction=self.fraction, preset=self.preset, backend=self.backend)

    def extra_repr(self) -> str:
        return f"fraction={self.fraction}, preset={self.preset!r}"


class LFEB(nn.Module):
    """The line feature enhancement block: see `fastpalm.ops.lfeb`. `scale` starts at 1."""

    def __init__(
        self,
        channels: int,
        *,
        kernel_size: int = 13,
        directions: int = 12,
        dilation: int = 2,
        polarity: Polarity = "bright",
        backend: Backend = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels = checked_count("channels", channels, 2**31)
        options = lfeb_options(kernel_size, directions, dilation, polarity, backend)
        self.kernel_size, self.directions, self.dilation = options[:3]
        self.polarity: Polarity = polarity
        self.backend: Backend = backend
        self.scale = nn.Parameter(torch.ones(self.channels, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.scale)

    def forward(self, x: Tensor) -> Tensor:
        return lfeb(
            x,
            self.scale,
            kernel_size=self.kernel_size,
            directions=self.directions,
            dilation=self.dilation,
            polarity=self.polarity,
            backend=self.backend,
        )

    def extra_repr(self) -> str:
        return (
            f"{self.channels}, kernel_size={self.kernel_size}, directions={self.directions}, "
            f"dilation={self.dilation}, polarity={self.polarity!r}"
        )
