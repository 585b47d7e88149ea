"""Padding by any amount, however small the image, and its transpose."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.kernels.bank import Padding


def _sources(position: Tensor, size: int, padding: Padding) -> Tensor:
    """Return the pixel that each position along an axis shows."""
    if padding == "replicate":
        return position.clamp(0, size - 1)
    if padding == "symmetric":
        phase = position % (2 * size)
        return torch.minimum(phase, 2 * size - 1 - phase)
    period = torch.full_like(position, 2 * size - 2).clamp(min=1)
    return torch.minimum(position % period, -position % period)


def pad(x: Tensor, reach: int, padding: Padding) -> Tensor:
    if padding == "zeros":
        return F.pad(x, (reach,) * 4)
    for dim in (2, 3):
        size = x.shape[dim]
        position = torch.arange(-reach, size + reach, device=x.device)
        x = x.index_select(dim, _sources(position, size, padding))
    return x


def fold(padded: Tensor, reach: int, padding: Padding) -> Tensor:
    """Add the border back onto the pixels that `pad` copied it from."""
    for dim in (2, 3):
        size = padded.shape[dim] - 2 * reach
        inner = padded.narrow(dim, reach, size).clone()
        if padding != "zeros":
            # Line by line, since index_add_ is not repeatable on a GPU.
            border = [*range(-reach, 0), *range(size, size + reach)]
            sources = _sources(torch.tensor(border, device="cpu"), size, padding).tolist()
            for position, source in zip(border, sources, strict=True):
                inner.select(dim, source).add_(padded.select(dim, position + reach))
        padded = inner
    return padded
