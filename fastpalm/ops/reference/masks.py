"""Top-fraction masks through `topk`."""

import torch
from torch import Tensor

from fastpalm.kernels.bank import ROUND_OFF, LineFilter
from fastpalm.ops.reference.filters import store, strongest_line, widened


def round_off(x: Tensor) -> Tensor:
    """Return the crease energy that round-off alone may give each plane: (N, C, 1, 1)."""
    return ROUND_OFF * torch.finfo(x.dtype).eps * x.abs().amax((2, 3), keepdim=True)


def top_mask(x: Tensor, keep: int) -> tuple[Tensor, Tensor]:
    x = widened(x)
    broken = torch.where(x.abs() < torch.inf, 0.0, 1.0).amax((2, 3), keepdim=True) > 0
    threshold = x.flatten(2).topk(keep, sorted=False).values.amin(2)[..., None, None]
    mask = ((x >= threshold) & (x > x.amin((2, 3), keepdim=True))).to(x.dtype)
    return mask.masked_fill(broken, torch.nan), threshold.masked_fill(broken, torch.nan).flatten(1)


def crease_mask(x: Tensor, bank: LineFilter, keep: int) -> tuple[Tensor, Tensor]:
    x = widened(x)
    energy, _ = strongest_line(x, bank)
    mask, threshold = top_mask(energy, keep)
    return torch.where((mask == 1) & (energy.abs() <= round_off(x)), 0, mask), threshold


def binarize(x: Tensor, keep: int, out: Tensor, threshold: Tensor) -> None:
    store(top_mask(x, keep), out, threshold)


def pcem(x: Tensor, bank: LineFilter, keep: int, out: Tensor, threshold: Tensor) -> None:
    store(crease_mask(x, bank, keep), out, threshold)
