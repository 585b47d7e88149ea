"""Palmprint identities as crease patterns."""

from typing import Literal, get_args

import torch
from torch import Tensor

from fastpalm.ops.checks import check_choice, check_range
from fastpalm.synth.arrays import Device, on_host, upload
from fastpalm.synth.bezier_creases import sample_bezier_creases
from fastpalm.synth.pairs import Integers, checked_pairs
from fastpalm.synth.polynomial_creases import polynomial_strokes
from fastpalm.synth.strokes import Strokes, checked_side

Family = Literal["bezier", "polynomial"]

_FAMILIES = get_args(Family)
_MOST_VARIANCE = 100


def crease_strokes(
    ids: Integers,
    samples: Integers,
    *,
    seed: int = 0,
    family: Family = "bezier",
    variance: float = 1.0,
    device: Device = "cpu",
) -> Strokes:
    """Return the geometry that `crease_patterns` draws."""
    check_choice("family", family, _FAMILIES)
    check_range("variance", variance, 0, _MOST_VARIANCE)
    pairs, device = checked_pairs(ids, samples), torch.device(device)
    if family == "polynomial":
        return polynomial_strokes(on_host(pairs[0]), on_host(pairs[1]), seed, variance, device)
    if variance != 1:
        raise ValueError(f"variance belongs to family='polynomial', got {variance!r} for 'bezier'")
    if device.type == "cuda" and any(isinstance(numbers, Tensor) for numbers in pairs):
        pairs = upload(pairs[0], device), upload(pairs[1], device)
    else:
        pairs = on_host(pairs[0]), on_host(pairs[1])
    control, widths, blurred = sample_bezier_creases(pairs[0], pairs[1], seed)
    return Strokes(upload(control, device), upload(widths, device), None, upload(blurred, device))


def crease_patterns(
    ids: Integers,
    samples: Integers,
    *,
    seed: int = 0,
    size: int = 256,
    family: Family = "bezier",
    variance: float = 1.0,
    device: Device = "cpu",
) -> Tensor:
    """Draw sample `samples[i]` of identity `ids[i]`: (len(ids), 1, size, size), dark on white.

    The result is float32 in [0, 1], and an image depends on (seed, id, sample) alone. "bezier" is
    PCE-Palm's templates and "polynomial" Diff-Palm's quartics. `variance`, the latter's similarity
    control, scales their covariance: below 1, identities are more alike.
    """
    checked_side(size)
    strokes = crease_strokes(
        ids, samples, seed=seed, family=family, variance=variance, device=device
    )
    return strokes.draw(size)
