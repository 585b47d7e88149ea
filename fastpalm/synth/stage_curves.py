"""The curves that PCE-Palm's first stage starts from: any crease family, or BézierPalm's own."""

from typing import Any, Literal

import numpy as np
from torch import Tensor

from fastpalm.synth.arrays import Array, Device, Table, upload
from fastpalm.synth.creases import Family, crease_patterns, crease_strokes
from fastpalm.synth.curves import across_square
from fastpalm.synth.randomness import Draws, identity_keys
from fastpalm.synth.strokes import PIXEL

Curves = Literal[Family, "no-templates"]

# Head and tail on the border, and s.
_RANGES = Table(
    [
        [(0, 0.2), (1.2, 1.6), (0.13, 0.16)],
        [(3.75, 4), (1.8, 2.25), (-0.2, -0.1)],
        [(3.5, 3.8), (2.3, 2.8), (-0.12, -0.1)],
    ]
)


def identity_curves(family: Any, ids: Array, *, seed: int, size: int, device: Device) -> Tensor:
    """Draw one picture of each identity: (len(ids), 1, size, size) in [0, 1], dark on white.

    "no-templates" is "bezier" with the three principal lines of BézierPalm (Zhao et al., 2022).
    """
    samples = np.zeros_like(ids)
    if family != "no-templates":
        return crease_patterns(ids, samples, seed=seed, size=size, family=family, device=device)
    strokes = crease_strokes(ids, samples, seed=seed, device=device)
    draws = Draws(identity_keys(seed, "untemplated creases", ids), 9)
    head, tail, s = draws.within(_RANGES).transpose(2, 0, 1)[..., None]
    strokes.control[:, :3] = upload(across_square(head, tail, 0.5, s), strokes.control.device)
    strokes.widths[:, :3], strokes.widths[:, 3] = 5.2 * PIXEL, 0  # the fourth is a bridge or fork
    return strokes.draw(size)
