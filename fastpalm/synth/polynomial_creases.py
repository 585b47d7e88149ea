"""Diff-Palm's creases: three quartics fitted to real palms, each of four strands, and wrinkles."""

import math

import numpy as np
import torch

from fastpalm.synth.arrays import Array, Table, upload
from fastpalm.synth.batches import distinct
from fastpalm.synth.randomness import Draws, identity_keys, sample_keys, unit_vectors, words
from fastpalm.synth.strands import STRANDS, height_and_slope, walk_strands
from fastpalm.synth.strokes import PIXEL, Strokes

# The thenar, proximal and distal creases, as y(x) on [-1, 1]^2 with y up, x^4 first.
MEANS = np.array(
    [
        [-0.628, -0.915, -1.073, -1.521, -0.467],
        [0.004, -0.043, -0.217, -0.365, 0.154],
        [0.006, -0.072, 0.277, -0.387, 0.545],
    ],
    np.float32,
)
FACTORS = np.zeros((3, 5, 5), np.float32)  # lower triangular; L L^T is the covariance
FACTORS[:, *np.tril_indices(5)] = [
    [1.201, 1.462, .877, .521, .709, .429, .049, .184, .262, .267, .002, .056, .068, .156, .168],
    [.185, .075, .159, -.109, .077, .131, -.033, -.030, .059, .100, .012, .012, -.016, .039, .126],
    [.266, -.384, .174, .093, -.228, .113, .027, .068, -.085, .09, -.002, .003, -.001, -.006, .114],
]  # fmt: skip
# The x at which each is walked from and to.
_END_MEANS = np.array([(-1, 0.22), (-1, 0.684), (1, -0.372)], np.float32)
_END_DEVIATIONS = np.array([(0, 0.196), (0, 0.234), (0.044, 0.193)], np.float32)
_FEWEST_WRINKLES, _WRINKLES = 4, 8
_WRINKLE_WIDTHS = Table(np.array([1.5, 2.5, 2.5]) * PIXEL)
_TURN_AND_ZOOM = Table([(-5 / 360, 5 / 360), (0.95, 1.05)])


def sample_quartics(identity: Draws, variance: float) -> tuple[Array, Array]:
    """Return the coefficients (N, 3, 5), and the x at both ends (N, 3, 2)."""
    terms = FACTORS * math.sqrt(variance) * identity.normal(3, 1, 5)
    coefficients = sum((terms[..., i] for i in range(5)), MEANS)
    return coefficients, _END_MEANS + _END_DEVIATIONS * identity.normal(3, 2)


def _wrinkles(identity: Draws, thenar: Array, ends: Array) -> tuple[Array, Array]:
    """Return segments (N, 2, 8, 2), as `walk_strands` lays them out, and widths (N, 8)."""
    y, _slope = height_and_slope(thenar[:, None], ends)
    right, down = ends[:, 1:] - ends[:, :1], np.abs(y[:, 1:] - y[:, :1])
    turns = identity.normal(_WRINKLES) * (0.3 / math.tau)
    turns -= identity.chance(0.5, _WRINKLES) * np.float32(0.25)
    length = identity.uniform(0.1, 0.3, _WRINKLES) / np.sqrt(right * right + down * down)
    cos, sin = unit_vectors(turns).transpose(2, 0, 1) * length
    segments = identity.uniform(0, 1, 2, _WRINKLES, 1).repeat(2, 3)
    segments[:, 0, :, 1] += cos * right - sin * down
    segments[:, 1, :, 1] += sin * right + cos * down
    count = identity.integer(_FEWEST_WRINKLES, _WRINKLES, 1)
    return segments, _WRINKLE_WIDTHS[identity.below(3, _WRINKLES)] * (np.arange(_WRINKLES) < count)


def _turn_and_zoom(sample: Draws) -> Array:
    """Return (B, 2, 3), about the picture's centre."""
    turns, zoom = sample.within(_TURN_AND_ZOOM).T
    cos, sin = unit_vectors(turns).T * zoom
    rows = [[cos, -sin, (1 - cos + sin) * 0.5], [sin, cos, (1 - cos - sin) * 0.5]]
    return np.array(rows).transpose(2, 0, 1)


def polynomial_strokes(
    ids: Array, samples: Array, seed: int, variance: float, device: torch.device
) -> Strokes:
    keys = identity_keys(seed, "polynomial creases", ids)
    matrix = _turn_and_zoom(Draws(sample_keys(keys, samples), 2))
    keys, repeat = distinct(keys, device)
    keys, walk_keys = words(keys, 2).T
    identity = Draws(keys, 22 + 6 * STRANDS + 6 * _WRINKLES)
    coefficients, ends = sample_quartics(identity, variance)
    asides = identity.uniform(-0.008, 0.008, 3, STRANDS).cumsum(2)
    widths = identity.uniform(1.7 * PIXEL, 2.1 * PIXEL, 3 * STRANDS)
    wrinkles = _wrinkles(identity, coefficients[:, 0], ends[:, 0])
    walked = walk_strands(walk_keys, coefficients, ends, asides, widths, *wrinkles)
    segments, widths = (repeat(upload(array, device)) for array in walked)
    return Strokes(segments.movedim(1, -1), widths).warped(upload(matrix, device))
