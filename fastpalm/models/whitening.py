"""A fitted change of variables under which palms have the spectrum of white noise."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_BLACK = 0.125  # added before the logarithm, so that noise in the shadows is not blown up
_LEAST_DEVIATION = 1e-3  # about what rounding to 8 bits leaves
_SHADING = 8  # cosines a side that keep their mean. Finer means would be ghosts of real palms


def _cosines(count: int) -> Tensor:
    """Return the orthonormal DCT-II, one frequency a row."""
    places = torch.arange(count, dtype=torch.float64)
    basis = torch.cos(places[:, None] * (places + 0.5) * (math.pi / count))
    return nn.functional.normalize(basis).float()


class Whitening(nn.Module):
    """Gives each cosine coefficient of the log image unit variance, for each style apart.

    Light multiplies, hence the logarithm. The cosines run across the colour channels too.
    """

    across: Tensor
    colours: Tensor
    mean: Tensor
    deviation: Tensor
    damping: Tensor

    def __init__(self, styles: int, channels: int, size: int) -> None:
        super().__init__()
        shape = styles, channels, size, size
        self.register_buffer("across", _cosines(size), persistent=False)
        self.register_buffer("colours", _cosines(channels), persistent=False)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        frequency = (torch.arange(size) + 0.5) / size
        radius = torch.hypot(frequency[:, None], frequency)
        self.register_buffer("damping", (4 * radius).clamp(max=1), persistent=False)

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

    def damp(self, white: Tensor) -> Tensor:
        """Fade out the lowest frequencies, where `decode` would make a small bias a large stain."""
        return self.across.T @ (self.across @ white @ self.across.T * self.damping) @ self.across
