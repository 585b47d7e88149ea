"""Turns ink into a picture: dark on white, and blurred where asked."""

import functools
import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.synth.arrays import Table


@functools.cache
def _box(width: float) -> Table:
    """Return the taps of a mean over `width` pixels, the outer ones covered in part."""
    reach = max(math.ceil(width / 2 - 0.5), 0)
    taps = np.clip(width / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    # A few roundings short of a sum of 1, so that black never comes out below 0.
    return Table(taps / taps.sum() * (1 - len(taps) * 2**-24))


def _in_place(ink: Tensor, blurred: Tensor, box: Table) -> Tensor:
    taps, negated = box.host, -box.host
    for plane, blur in zip(ink.numpy()[:, 0], blurred.tolist(), strict=True):
        if blur:
            cv2.sepFilter2D(
                plane, -1, taps, negated, plane, delta=1, borderType=cv2.BORDER_REPLICATE
            )
        else:
            np.subtract(1, plane, out=plane)
    return ink


def _differentiable(ink: Tensor, blurred: Tensor, box: Table) -> Tensor:
    mean = F.pad(ink, [len(box.host) // 2] * 4, mode="replicate")
    for axis in (2, 3):
        shifted = (mean.narrow(axis, i, ink.shape[axis]) * tap for i, tap in enumerate(box.host))
        mean = functools.reduce(torch.add, shifted)
    return 1 - torch.where(blurred[:, None, None, None], mean, ink)


def on_paper(ink: Tensor, blurred: Tensor | None, blur_width: float) -> Tensor:
    """Return 1 - ink, after a mean blur of the images that `blurred` marks. May overwrite `ink`."""
    plain = not ink.requires_grad and ink.dtype == torch.float32
    if blurred is None or blur_width <= 1 or not len(ink):
        return torch.sub(1, ink, out=ink) if plain else 1 - ink
    if plain and ink.device.type == "cpu":
        return _in_place(ink, blurred, _box(blur_width))
    return _differentiable(ink, blurred, _box(blur_width))
