"""Pictures of palms that no one has, made without any learning: what `synth:` streams."""

import numpy as np
import torch
from torch import Tensor

from fastpalm.ops import rasterize_bezier
from fastpalm.synth import skin
from fastpalm.synth.arrays import Array, Device, on_host, upload
from fastpalm.synth.bezier_creases import sample_bezier_creases
from fastpalm.synth.randomness import (
    Draws,
    Integers,
    checked_pairs,
    identity_keys,
    sample_keys,
    unit_vectors,
)
from fastpalm.synth.strokes import checked_side
from fastpalm.synth.veins import vein_patterns

_PRINCIPALS, _WRINKLES, _FINE_LINES = 4, 14, 120

_Lines = tuple[Array, Array, Array]  # control points on the unit square, widths and depths


def _creases(ids: Array, seed: int, identity: Draws) -> _Lines:
    """Return the curves of the identity's Bézier pattern, on a left or a right hand."""
    control, widths, _ = sample_bezier_creases(ids, np.zeros_like(ids), seed)
    across = control[..., 0]
    control[..., 0] = np.where(identity.chance(0.5, 1, 1), 1 - across, across)
    wide = [identity.uniform(2, 3.6, _PRINCIPALS), identity.uniform(1, 2.2, _WRINKLES)]
    deep = [identity.uniform(8, 20, _PRINCIPALS), identity.uniform(3, 11, _WRINKLES)]
    return control, np.hstack(wide) * (widths > 0), np.hstack(deep)


def _fine_lines(identity: Draws) -> _Lines:
    """Return faint lines that follow a flow across the palm, and fewer that cross it."""
    middle = identity.uniform(0, 1, _FINE_LINES, 2)
    flow = identity.uniform(0, 1, 1) + ((middle - 0.5) * identity.normal(1, 2) * 0.25).sum(2)
    crossing = identity.chance(0.3, _FINE_LINES) * identity.uniform(0.12, 0.38, 1)
    heading = unit_vectors(flow + crossing + identity.normal(_FINE_LINES) * 0.025)
    half = heading * identity.uniform(0.13, 0.38, _FINE_LINES, 1) ** 2
    bow = np.stack([half[..., 1], -half[..., 0]], 2) * identity.normal(_FINE_LINES, 1) * 0.15
    depths = (identity.uniform(0, 1, _FINE_LINES) ** 2 * 6 + 1.5) * identity.uniform(0.4, 1.3, 1)
    control = np.stack([middle - half, middle + bow, middle + half], 2)
    return control, identity.uniform(0.8, 1.8, _FINE_LINES), depths


def crease_palms(
    ids: Integers, samples: Integers, *, seed: int = 0, size: int = 128, device: Device = "cpu"
) -> Tensor:
    """Draw sample `samples[i]` of palmprint `ids[i]`: (len(ids), 1, size, size) float32 in [0, 1].

    An identity is its creases, fine lines and mottled skin, and a sample its pose, light and noise.
    An image depends on (seed, id, sample) alone. It is drawn at 128x128, and resized.
    """
    size, place = checked_side(size), torch.device(device)
    identities, numbers = map(on_host, checked_pairs(ids, samples))
    keys = identity_keys(seed, "crease palms", identities)
    identity = Draws(keys, 11 + 2 * (_PRINCIPALS + _WRINKLES) + 8 * _FINE_LINES)
    sample = Draws(sample_keys(keys, numbers), skin.POSE_DRAWS + skin.LIGHT_DRAWS)
    lines = zip(_creases(identities, seed, identity), _fine_lines(identity), strict=True)
    control, widths, depths = (upload(np.concatenate(x, 1, dtype=np.float32), place) for x in lines)
    ink = rasterize_bezier(control * skin.CANVAS, widths, skin.CANVAS, depths)
    # Two windows, so that no two identities share their skin.
    first, second = (skin.noise_windows(skin.MOTTLE, identity, skin.CANVAS, place) for _ in "12")
    palms = first.add_(second).mul_(skin.per_image(identity.uniform(0.45, 0.9), place)).sub_(ink)
    return skin.photographed(skin.posed(palms, sample), sample, size)


def vein_palms(
    ids: Integers, samples: Integers, *, seed: int = 0, size: int = 128, device: Device = "cpu"
) -> Tensor:
    """Return what `crease_palms` does, of `vein_patterns` under near-infrared light.

    Each image lies exactly over the pattern of the same seed, id and sample, which has its pose.
    """
    size, place = checked_side(size), torch.device(device)
    identities, numbers = map(on_host, checked_pairs(ids, samples))
    keys = sample_keys(identity_keys(seed, "vein palms", identities), numbers)
    sample = Draws(keys, 1 + skin.LIGHT_DRAWS)
    detail = vein_patterns(identities, numbers, seed=seed, size=skin.SIDE, device=place).sub_(1)
    detail = skin.scattered(detail).mul_(skin.per_image(sample.uniform(25, 60), place))
    return skin.photographed(detail, sample, size)
