"""Turns ink into a picture: dark on white, and blurred where asked."""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.ops.backends import obstacle
from fastpalm.ops.cpu.loader import core
from fastpalm.synth.arrays import Table

_WIDEST_FUSED = 7  # pixels: the Triton kernel's work grows with the square of a blur's width


@functools.cache
def _box(width: float) -> Table:
    """Return the taps of a mean over `width` pixels, the outer ones covered in part."""
    reach = max(math.ceil(width / 2 - 0.5), 0)
    taps = np.clip(width / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    # A few roundings short of a sum of 1, so that black never comes out below 0.
    return Table(taps / taps.sum() * (1 - len(taps) * 2**-24))


def _in_place(ink: Tensor, blurred: Tensor, box: Table) -> Tensor:
    marks, taps = blurred.contiguous(), torch.from_numpy(box.host)
    addresses = ink.data_ptr(), marks.data_ptr(), taps.data_ptr()
    images, _, height, width = ink.shape
    core().on_paper(*addresses, len(box.host) // 2, images, height, width, torch.get_num_threads())
    return ink


def _differentiable(ink: Tensor, blurred: Tensor, box: Table) -> Tensor:
    mean = F.pad(ink, [len(box.host) // 2] * 4, mode="replicate")
    for axis in (2, 3):
        shifted = (mean.narrow(axis, i, ink.shape[axis]) * tap for i, tap in enumerate(box.host))
        mean = functools.reduce(torch.add, shifted)
    return 1 - torch.where(blurred[:, None, None, None], mean, ink)


def on_paper(ink: Tensor, blurred: Tensor | None, blur_width: float) -> Tensor:
    """Return 1 - ink, after a mean blur of the images that `blurred` marks. May overwrite `ink`."""
    plain = ink.dtype == torch.float32 and ink.is_contiguous() and not ink.requires_grad
    if blurred is None or blur_width <= 1 or not ink.numel():
        return torch.sub(1, ink, out=ink) if plain else 1 - ink
    if (blurred.shape, blurred.dtype, blurred.device) != (ink.shape[:1], torch.bool, ink.device):
        found = f"{tuple(blurred.shape)} {blurred.dtype} on {blurred.device}"
        raise ValueError(f"blurred must be ({len(ink)},) torch.bool on {ink.device}, got {found}")
    if plain and obstacle("cpu", ink.device) is None:
        return _in_place(ink, blurred, _box(blur_width))
    if plain and blur_width <= _WIDEST_FUSED and obstacle("triton", ink.device) is None:
        from fastpalm.kernels.triton import paper

        return paper.on_paper(ink, blurred, _box(blur_width).beside(ink))
    return _differentiable(ink, blurred, _box(blur_width))
