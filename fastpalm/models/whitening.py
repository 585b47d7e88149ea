"""A fitted change of variables under which palms have the spectrum of white noise."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fastpalm.models.layers import cosines

_BLACK = 0.125  # added before the logarithm, so that noise in the shadows is not blown up
_LEAST_DEVIATION = 1e-3  # about what rounding to 8 bits leaves
_KNEE, _SLOPE = 0.03, 0.75  # of the tilt, against frequency as a share of Nyquist's
_SHADING = 8  # cosines a side that keep their mean. Finer means would be ghosts of real palms


class Whitening(nn.Module):
    """Gives each cosine coefficient of the log image unit variance, for each style apart.

    Light multiplies, hence the logarithm. The cosines run across the colour channels too.
    """

    across: Tensor
    colours: Tensor
    mean: Tensor
    deviation: Tensor
    tilt: Tensor

    def __init__(self, styles: int, channels: int, size: int) -> None:
        super().__init__()
        shape = styles, channels, size, size
        self.register_buffer("across", cosines(size), persistent=False)
        self.register_buffer("colours", cosines(channels), persistent=False)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        frequency = (torch.arange(size) + 0.5) / size
        tilt = (torch.hypot(frequency[:, None], frequency) + _KNEE) ** -_SLOPE
        self.register_buffer("tilt", tilt / tilt.square().mean().sqrt(), persistent=False)

    def _analyse(self, images: Tensor) -> Tensor:
        return torch.einsum("kc,nchw->nkhw", self.colours, self.across @ images @ self.across.T)

    def _compose(self, spectra: Tensor) -> Tensor:
        return self.across.T @ torch.einsum("kc,nkhw->nchw", self.colours, spectra) @ self.across

    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Measure images in [0, 1], each with its style."""
        moments = self.mean.new_zeros(3, *self.mean.shape, dtype=torch.float64)
        for images, styles in batches:
            spectra = self._analyse((images + _BLACK).log()).double()
            members = nn.functional.one_hot(styles, len(self.mean)).double()
            for power, total in enumerate(moments):
                total += torch.einsum("ns,nchw->schw", members, spectra**power)
        mean, square = moments[1:] / moments[0].clamp(min=1)
        mean[..., _SHADING:, :] = mean[..., _SHADING:] = 0
        self.mean.copy_(mean)
        self.deviation.copy_((square - mean**2).clamp(min=_LEAST_DEVIATION**2).sqrt())

    def encode(self, images: Tensor, styles: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            spectra = self._analyse((images + _BLACK).log())
            return self._compose((spectra - self.mean[styles]) / self.deviation[styles])

    def decode(self, white: Tensor, styles: Tensor) -> Tensor:
        with torch.autocast(white.device.type, enabled=False):
            spectra = self._analyse(white) * self.deviation[styles] + self.mean[styles]
            return self._compose(spectra).exp() - _BLACK

    def tilted(self, white: Tensor, power: int = 1) -> Tensor:
        """Give the low frequencies part of their weight back, or with power -1 take it away.

        Lines and shading are a twentieth of the coefficients, and would be lost among the rest.
        """
        spectra = self.across @ white @ self.across.T
        return self.across.T @ (spectra * (self.tilt**power).to(spectra.dtype)) @ self.across
