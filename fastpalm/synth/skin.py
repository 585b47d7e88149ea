"""Procedural skin, light and poses, cheap enough to draw for every step of training.

Values are grey levels, of 255, and lengths are pixels of a picture of side `SIDE`.
"""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.synth.arrays import Array, Table, upload
from fastpalm.synth.randomness import Draws, identity_keys

SIDE = 128
CANVAS = 144  # a palm's side, of which each picture sees a part

Bands = tuple[tuple[float, float], ...]  # of noise: each one's blur, and its standard deviation
MOTTLE: Bands = ((0.7, 0.55), (1.3, 1.3), (2.6, 1.6), (5, 2.2))
_FLUSH: Bands = ((1.3, 1), (2.6, 1.6), (5, 3))  # comes and goes with the blood
_GRAIN: Bands = ((0.45, 0.9), (1, 1))
_FIELD = 768  # the side of the noise that windows are cut from

_KNOTS = 5  # a side, of a smooth field
_FLAT, _SLOPE = _KNOTS, _KNOTS + 1
POSE_DRAWS, LIGHT_DRAWS = 2 * _KNOTS**2 + 8, _KNOTS**2 + 10


def _basis() -> Table:
    """Return (SIDE, knots + 2): bumps whose random sum has variance 1, then 1, then -1 to 1."""
    x = (np.arange(SIDE)[:, None] + 0.5) / SIDE
    bumps = np.exp(-0.5 * ((x - np.linspace(0, 1, _KNOTS)) * (_KNOTS - 1) / 0.6) ** 2)
    return Table(np.hstack([bumps / np.linalg.norm(bumps, axis=1)[:, None], x**0, 2 * x - 1]))


_BASIS = _basis()


@functools.cache
def _noise(bands: Bands) -> Table:
    keys = identity_keys(0, f"noise {bands}", np.arange(_FIELD))
    squares = np.fft.fftfreq(_FIELD)[:, None] ** 2 + np.fft.rfftfreq(_FIELD) ** 2
    powers = [np.exp(-((2 * np.pi * blur) ** 2) * squares) for blur, _ in bands]
    total = sum(x * (band[1] ** 2 / x.mean()) for x, band in zip(powers, bands, strict=True))
    white = Draws(keys, _FIELD).normal(_FIELD)
    return Table(np.fft.irfft2(np.fft.rfft2(white) * np.sqrt(total)).ravel())


def noise_windows(bands: Bands, draws: Draws, side: int, device: torch.device) -> Tensor:
    """Return (N, 1, side, side), each cut from one field at a place of its own. Takes two draws."""
    top, left = draws.below(_FIELD - side + 1, 2, 1).transpose(1, 0, 2)
    starts = upload(((top + np.arange(side)) * _FIELD + left).ravel(), device)
    rows: Tensor = _noise(bands).beside(starts).unfold(0, side, 1)
    return rows.index_select(0, starts).view(-1, 1, side, side)


def per_image(values: Array, device: torch.device) -> Tensor:
    return upload(values.astype(np.float32), device)[:, None, None, None]


def _smooth_fields(bumps: Array, planes: Array, device: torch.device) -> Tensor:
    """(N, F, knots, knots), and (N, F, 3) factors of (x, y, 1) -> (N, F, SIDE, SIDE)."""
    weights = np.zeros((*bumps.shape[:2], _KNOTS + 2, _KNOTS + 2), np.float32)
    weights[..., :_KNOTS, :_KNOTS] = bumps
    weights[..., [_FLAT, _SLOPE, _FLAT], [_SLOPE, _FLAT, _FLAT]] = planes
    placed = upload(weights, device)
    basis: Tensor = _BASIS.beside(placed)
    with torch.autocast(device.type, enabled=False):
        return basis @ placed @ basis.T


def posed(palms: Tensor, sample: Draws) -> Tensor:
    """(N, 1, CANVAS, CANVAS) -> (N, 1, SIDE, SIDE): shifted, turned, stretched and bent."""
    pixel = 2 / SIDE
    bends = sample.normal(2, _KNOTS, _KNOTS) * (0.55 * pixel)
    turn = sample.normal(1, 1) * np.array([[0, 0.01], [-0.01, 0]])
    linear = np.eye(2) + turn + sample.normal(2, 2) * 0.01
    shift = sample.normal(2, 1) * sample.uniform(1 * pixel, 3 * pixel, 1, 1)
    planes, seen = np.concatenate([linear, shift], 2), SIDE / CANVAS
    grid = _smooth_fields(bends * seen, planes * seen, palms.device).permute(0, 2, 3, 1)
    return F.grid_sample(palms, grid, padding_mode="reflection", align_corners=False)


def photographed(detail: Tensor, sample: Draws, size: int) -> Tensor:
    """Return (N, 1, size, size) in [0, 1]: (N, 1, SIDE, SIDE) detail about 0, lit and noisy."""
    device = detail.device
    plane = np.concatenate([sample.normal(1, 2) * 15, sample.uniform(90, 180, 1, 1)], 2)
    images = _smooth_fields(sample.normal(1, _KNOTS, _KNOTS) * (8 / 255), plane / 255, device)
    images.addcmul_(detail, per_image(sample.uniform(0.6, 1.4) / 255, device))
    for bands, least, most in ((_FLUSH, 0.15, 0.75), (_GRAIN, 0.4, 1.25)):
        strength = per_image(sample.uniform(least, most) / 255, device)
        images.addcmul_(noise_windows(bands, sample, SIDE, device), strength)
    if size != SIDE:
        images = F.interpolate(images, size, mode="bilinear", antialias=size < SIDE)
    return images.clamp_(0, 1)
