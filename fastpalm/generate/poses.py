"""How a pattern lies: mirrored for half the identities, turned and zoomed for each sample."""

import math

import torch
from torch import Tensor

from fastpalm.data.warping import warped
from fastpalm.generate.noise import Noise
from fastpalm.synth.pairs import Integers

_MOST_DEGREES = 5
_MOST_ZOOM = 0.05


def half_mirrored(patterns: Tensor, seed: int, ids: Integers) -> Tensor:
    """Make (N, C, H, W) patterns the other hand's, where their identity's coin says so."""
    other_hand = Noise(seed, "hand", ids, device=patterns.device).chance(0.5, 1, 1, 1)
    return torch.where(other_hand, patterns.flip(3), patterns)


def turned_and_zoomed(patterns: Tensor, seed: int, ids: Integers, samples: Integers) -> Tensor:
    """Turn square patterns by -5 to 5 whole degrees, and zoom them by 0.95 to 1.05.

    White is 1, and fills what comes into view. The result is float32.
    """
    turn, zoom = Noise(seed, "pose", ids, samples, patterns.device).uniform(2).unbind(1)
    angle = ((turn * (2 * _MOST_DEGREES + 1)).floor() - _MOST_DEGREES) * math.radians(1)
    zoom = 1 + (2 * zoom - 1) * _MOST_ZOOM
    cos, sin, zero = angle.cos() / zoom, angle.sin() / zoom, torch.zeros_like(zoom)
    matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
    return (1 - warped(1 - patterns.float(), matrices, "zeros")).clamp_(0, 1)
