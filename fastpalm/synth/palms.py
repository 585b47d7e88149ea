"""Pictures of palms that no one has, made without any learning: what `synth:` streams."""

import numpy as np
import torch
from torch import Tensor

from fastpalm.ops import rasterize_bezier
from fastpalm.synth import skin
from fastpalm.synth.arrays import Array, Device, upload
from fastpalm.synth.batches import distinct
from fastpalm.synth.bezier_creases import WRINKLES, sample_bezier_creases
from fastpalm.synth.pairs import Integers, host_pairs
from fastpalm.synth.paper import on_paper
from fastpalm.synth.randomness import Draws, identity_keys, sample_keys, unit_vectors
from fastpalm.synth.strokes import checked_side
from fastpalm.synth.vein_creases import border_creases
from fastpalm.synth.veins import vein_patterns

# Real palms of one hand have their principal lines and their flow much alike. Where each identity
# had its own, a recognizer would learn to go by them, and confuse real palms.
_LAYOUTS = 6  # half on either hand
_PRINCIPALS, _FINE_LINES = 3, 120
_SCATTER = 4  # pixels: the width of the blur through which the skin shows a vein

_Lines = tuple[Array, Array, Array]  # control points on the unit square, widths and depths


def _principal_lines(layout: Draws, identity: Draws) -> _Lines:
    control = border_creases(layout)[0] + identity.normal(_PRINCIPALS, 3, 2) * 0.02
    return control, identity.uniform(2, 4, _PRINCIPALS), identity.uniform(10, 24, _PRINCIPALS)


def _wrinkles(ids: Array, seed: int, identity: Draws) -> _Lines:
    """Return those of the identity's Bézier pattern."""
    control, widths, _ = sample_bezier_creases(ids, np.zeros_like(ids), seed)
    widths = identity.uniform(1, 2.2, WRINKLES) * (widths[:, -WRINKLES:] > 0)
    return control[:, -WRINKLES:], widths, identity.uniform(3, 11, WRINKLES)


def _fine_lines(layout: Draws, identity: Draws) -> _Lines:
    """Return faint lines that follow a flow across the palm, and fewer that cross it."""
    middle = identity.uniform(0, 1, _FINE_LINES, 2)
    flow = layout.uniform(0, 1, 1) + ((middle - 0.5) * layout.normal(1, 2) * 0.25).sum(2)
    crossing = identity.chance(0.3, _FINE_LINES) * identity.uniform(0.12, 0.38, 1)
    heading = unit_vectors(flow + crossing + identity.normal(_FINE_LINES) * 0.025)
    half = heading * identity.uniform(0.13, 0.38, _FINE_LINES, 1) ** 2
    bow = np.stack([half[..., 1], -half[..., 0]], 2) * identity.normal(_FINE_LINES, 1) * 0.15
    depths = (identity.uniform(0, 1, _FINE_LINES) ** 2 * 6 + 1.5) * identity.uniform(0.5, 1.6, 1)
    control = np.stack([middle - half, middle + bow, middle + half], 2)
    return control, identity.uniform(0.8, 1.8, _FINE_LINES), depths


def _palms(ids: Array, seed: int, device: torch.device) -> Tensor:
    """Return (N, 1, CANVAS, CANVAS): all that belongs to each identity, in grey levels about 0."""
    keys = identity_keys(seed, "crease palms", ids)
    identity = Draws(keys, 8 + 8 * _PRINCIPALS + 2 * WRINKLES + 8 * _FINE_LINES)
    kinds = identity.below(_LAYOUTS).astype(np.int64)
    layout = Draws(identity_keys(seed, "crease layouts", kinds), 3 + 6 * _PRINCIPALS)
    lines = (
        _principal_lines(layout, identity),
        _wrinkles(ids, seed, identity),
        _fine_lines(layout, identity),
    )
    control, widths, depths = (np.hstack(x, dtype=np.float32) for x in zip(*lines, strict=True))
    other_hand = kinds % 2 == 1
    control[other_hand, ..., 0] = 1 - control[other_hand, ..., 0]
    curves = upload(control * skin.CANVAS, device)
    ink = rasterize_bezier(curves, upload(widths, device), skin.CANVAS, upload(depths, device))
    # Two windows, so that no two identities share their skin.
    first, second = (skin.noise_windows(skin.MOTTLE, identity, skin.CANVAS, device) for _ in "12")
    return first.add_(second).mul_(skin.per_image(identity.uniform(0.8, 1.6), device)).sub_(ink)


def crease_palms(
    ids: Integers, samples: Integers, *, seed: int = 0, size: int = 128, device: Device = "cpu"
) -> Tensor:
    """Draw sample `samples[i]` of palmprint `ids[i]`: (len(ids), 1, size, size) float32 in [0, 1].

    An identity is its creases, fine lines and mottled skin, and a sample its pose, light and noise.
    An image depends on (seed, id, sample) alone. It is drawn at 128x128, and resized.
    """
    size, place = checked_side(size), torch.device(device)
    identities, numbers = host_pairs(ids, samples)
    keys = sample_keys(identity_keys(seed, "crease palms", identities), numbers)
    sample = Draws(keys, skin.POSE_DRAWS + skin.LIGHT_DRAWS)
    unique, repeat = distinct(identities, place)
    return skin.photographed(skin.posed(repeat(_palms(unique, seed, place)), sample), sample, size)


def vein_palms(
    ids: Integers, samples: Integers, *, seed: int = 0, size: int = 128, device: Device = "cpu"
) -> Tensor:
    """Return what `crease_palms` does, of `vein_patterns` under near-infrared light.

    Each image lies exactly over the pattern of the same seed, id and sample, which has its pose.
    """
    size, place = checked_side(size), torch.device(device)
    identities, numbers = host_pairs(ids, samples)
    keys = sample_keys(identity_keys(seed, "vein palms", identities), numbers)
    sample = Draws(keys, 1 + skin.LIGHT_DRAWS)
    ink = 1 - vein_patterns(identities, numbers, seed=seed, size=skin.SIDE, device=place)
    scattered = on_paper(ink, torch.ones(len(ink), dtype=torch.bool, device=place), _SCATTER)
    detail = scattered.sub_(1).mul_(skin.per_image(sample.uniform(25, 60), place))
    return skin.photographed(detail, sample, size)
