"""The three creases that LSAP-PV lays over its veins."""

import math

import numpy as np
import torch

from fastpalm.synth.arrays import Array, Table, library, upload
from fastpalm.synth.curves import across_square, blossom
from fastpalm.synth.randomness import LEVELS, Draws, identity_keys, sample_keys
from fastpalm.synth.strokes import PIXEL, Strokes

# Head and tail on the border, clockwise from 0 at the top left to 4; s; t; drawn from, and to.
_RANGES = Table(
    [
        [(3.25, 3.8), (0.2, 1.2), (-0.4, 0.05), (0.4, 0.6), (0, 0.01), (0.5, 1)],
        [(2.6, 3.25), (1.25, 1.5), (0.05, 0.3), (0.4, 0.6), (0, 0.2), (0.85, 1)],
        [(2.2, 2.4), (1.45, 1.65), (0.05, 0.3), (0.4, 0.6), (0, 0.2), (0.9, 1)],
    ]
)
_PIECES = 48  # a crease: short enough to be erased whole
_ALONG = Table(np.linspace(0, 1, _PIECES + 1))
_ROOT_ASPECTS = Table(np.geomspace(math.sqrt(0.3), math.sqrt(3.3), LEVELS // 64))


def _erased_rectangle(sample: Draws) -> tuple[Array, Array]:
    """Return its top left corner and its sides, both (B, 2). One in ten is empty."""
    root_area = np.sqrt(sample.uniform(0.02, 0.33)) * sample.chance(0.9)
    root_aspect = _ROOT_ASPECTS[sample.below(len(_ROOT_ASPECTS.host))]
    sides = np.stack([root_area / root_aspect, root_area * root_aspect], 1).clip(max=1)
    return sample.uniform(0, 1, 2) * (1 - sides), sides


def _pieces(control: Array, span: Array, rectangle: Array, widths: Array) -> tuple[Array, Array]:
    along = span[0] + (span[1] - span[0]) * _ALONG.beside(span)
    points = blossom(control[0], control[1], control[2], along, along)
    starts, ends = points[..., :-1], points[..., 1:]
    offset = (starts + ends) * 0.5 - rectangle[0]
    outside = (offset <= 0) | (offset >= rectangle[1])
    return library(span).stack([starts, ends], 4), widths * (outside[:, 0] | outside[:, 1])


def border_creases(draws: Draws) -> tuple[Array, Array, Array]:
    """Return whole curves (B, 3, 3, 2), and the t that each is drawn from and to. 18 draws."""
    head, tail, s, t, first, last = draws.within(_RANGES).transpose(2, 0, 1)[..., None]
    return across_square(head, tail, t, s), first, last


def vein_creases(ids: Array, samples: Array, seed: int, device: torch.device) -> Strokes:
    keys = identity_keys(seed, "vein creases", ids)
    identity, sample = Draws(keys, 39), Draws(sample_keys(keys, samples), 5)
    control, first, last = border_creases(identity)
    control += identity.uniform(-10 * PIXEL, 10 * PIXEL, 3, 3, 2)
    widths = identity.uniform(3.2 * PIXEL, 3.75 * PIXEL, 3, 1)

    # From here on arrays are (B, x or y, crease, piece), and long enough to be a GPU's work.
    rectangle = np.stack(_erased_rectangle(sample))[..., None, None]
    arrays = [
        control.transpose(2, 0, 3, 1)[..., None],
        np.stack([first, last])[:, :, None],
        rectangle,
        widths,
    ]
    if device.type != "cpu":
        arrays = [upload(array, device) for array in arrays]
    segments, widths = (upload(array, device) for array in _pieces(*arrays))
    return Strokes(segments.flatten(2, 3).movedim(1, -1), widths.flatten(1))
