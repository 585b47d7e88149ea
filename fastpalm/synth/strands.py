"""Walks unsteadily along quartics, on [-1, 1]^2 with y up. csrc/strands.cpp is the fast twin."""

import numpy as np
import torch

from fastpalm.synth.arrays import Array
from fastpalm.synth.batches import padded
from fastpalm.synth.native import native
from fastpalm.synth.randomness import NORMAL, levels

STRANDS = 4  # a crease
_MOST_STEPS = 400  # twice across the canvas
_IN_SIGHT = 1.25  # of |y|: a turn and a zoom bring nothing farther into the picture


def height_and_slope(coefficients: Array, x: Array) -> tuple[Array, Array]:
    height, slope = coefficients[..., 0], 0
    for i in range(1, 5):
        height, slope = height * x + coefficients[..., i], slope * x + height
    return height, slope


def _step(
    coefficients: Array, sense: Array, x: Array, y: Array, turn: Array
) -> tuple[Array, Array]:
    """Go 0.01 along the slope angle plus `turn`, or back by |angle x turn| when 0.01 astray."""
    height, slope = height_and_slope(coefficients, x)
    cos = 1 / np.sqrt(1 + slope * slope)
    sin, aside = slope * cos, (y - height) * cos
    back = np.abs(sin * (14 + cos) / (9 + 6 * cos) * turn)  # the angle to 1%, with no arctangent
    turn = np.where(np.abs(aside) > 0.01, np.where(aside * sense > 0, -back, back), turn)
    half = turn * (0.5 + turn * turn * (1 / 24))  # tan(turn / 2), from which a rotation is rational
    length, ahead, left = sense * 0.01 / (1 + half * half), 1 - half * half, 2 * half
    return x + (cos * ahead - sin * left) * length, y + (sin * ahead + cos * left) * length


def walk_reference(*arguments: Array) -> tuple[Array, Array]:
    keys, coefficients, ends, starts, widths, wrinkles, wrinkle_widths, normal, _threads = arguments
    coefficients, ends = coefficients.repeat(STRANDS, 1), ends.repeat(STRANDS, 1)
    sense = np.where(ends[..., 0] < 0, 1, -1).astype(np.float32)
    turns = normal[levels(keys, _MOST_STEPS * 3 * STRANDS)] * 0.3
    x, y = starts.swapaxes(0, 1)
    path, shown, walking = [(x, y)], [], np.ones(x.shape, bool)
    for turn in np.split(turns, _MOST_STEPS, 1):
        walking = walking & (sense * (ends[..., 1] - x) > 0)
        shown.append(walking & (np.abs(y) < _IN_SIGHT))
        x, y = np.where(walking, _step(coefficients, sense, x, y, turn), (x, y))
        path.append((x, y))
    points = 0.5 + np.array(path).transpose(2, 3, 0, 1) * np.array([0.5, -0.5], np.float32)
    segments = np.stack([points[:, :, :-1], points[:, :, 1:]], 3)
    rows = [
        (
            np.concatenate([wrinkles[i].transpose(1, 2, 0), segments[i][kept]]),
            np.concatenate([wrinkle_widths[i], widths[i].repeat(kept.sum(1))]),
        )
        for i, kept in enumerate(np.stack(shown, 2))
    ]
    return padded(rows, 2, "float32")


def walk_strands(
    keys: Array,
    coefficients: Array,
    ends: Array,
    asides: Array,
    widths: Array,
    wrinkles: Array,
    wrinkle_widths: Array,
) -> tuple[Array, Array]:
    """Return the wrinkles and then every step, on the unit square: (N, 2, S, 2), widths (N, S).

    coefficients (N, 3, 5); ends (N, 3, 2), the x to walk from and to; asides (N, 3, 4), how far
    across its curve each strand starts; widths (N, 12).
    """
    x = ends[..., :1]
    y, slope = height_and_slope(coefficients[:, :, None], x)
    rise = asides / np.sqrt(1 + slope * slope)
    starts = np.stack([x - slope * rise, y + rise], 1).reshape(len(keys), 2, 3 * STRANDS)
    arrays = keys, coefficients, ends, starts, widths, wrinkles, wrinkle_widths, NORMAL.host
    return native("walk_strands", walk_reference)(*arrays, torch.get_num_threads())
