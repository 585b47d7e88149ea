"""PCE-Palm's creases: five templates of principal lines, and wrinkles, all quadratic curves.

csrc/bezier_creases.cpp is the fast twin for the host, and rounds alike.
"""

import numpy as np
import torch

from fastpalm.synth.arrays import Array, Table, library
from fastpalm.synth.curves import blossom, control_point
from fastpalm.synth.native import native
from fastpalm.synth.randomness import CIRCLE, NORMAL, Draws, salted_keys, sample_keys, stream_salt
from fastpalm.synth.strokes import PIXEL

_Ranges = list[tuple[float, float]]  # of head x, head y, tail x, tail y and s

_DISTAL = [(0.2, 0.6), (0.05, 0.15), (0.99, 1), (0.25, 0.3), (-0.1, -0.05)]
_THENAR = [(0, 0.5), (0.25, 0.35), (0.4, 0.5), (0.9, 1), (0.1, 0.2)]
_BRIDGE = [(0.5, 0.6), (0.05, 0.15), (0.4, 0.5), (0.2, 0.4), (-0.12, -0.1)]
_FORK = [(0.48, 0.52), (0.28, 0.32), (0.7, 0.95), (0.25, 0.3), (-0.12, -0.1)]


def _proximal(*tail_x: float) -> _Ranges:
    return [(0, 0.05), (0.25, 0.3), (tail_x[0], tail_x[1]), (0.25, 0.3), (0.05, 0.1)]


TEMPLATES: dict[str, list[_Ranges | None]] = {
    "normal": [_DISTAL, _proximal(0.5, 0.8), _THENAR, None],
    "simian": [None, _proximal(0.99, 1), _THENAR, None],
    "sydney": [_DISTAL, _proximal(0.9, 1), _THENAR, None],
    "bridge": [_DISTAL, _proximal(0.6, 1), _THENAR, _BRIDGE],
    "fork": [_DISTAL, _proximal(0.48, 0.52), _THENAR, _FORK],
}
_PRINCIPALS, _FEWEST_WRINKLES, WRINKLES = 4, 5, 14
_DRAWN = [(0, 0.1), (0.9, 1)]  # from and to, in t
_RANGES = Table(
    [[[*(crease or [(0, 0)] * 5), *_DRAWN] for crease in row] for row in TEMPLATES.values()]
)
_SPAN_ENDS = Table([[5, 5, 6], [5, 6, 6]], "int64")  # blossoms that give the drawn part's points
# Which curves exist, by template and then by the number of wrinkles.
_PRESENT = Table(
    [
        [crease is not None for crease in row] + [i < count for i in range(WRINKLES)]
        for row in TEMPLATES.values()
        for count in range(_FEWEST_WRINKLES, WRINKLES + 1)
    ]
)
_WRINKLE = Table([(0, 1), (0, 1), (0.1, 0.5)])  # its head, and its length
# Of a wrinkle's head, tail, s and t, from sample to sample.
_MOVES = Table([(-most, most) for most in [5 * PIXEL] * 4 + [0.1, 0.05]])
_WIDTHS = Table(np.array([(4.8, 5.6)] * _PRINCIPALS + [(1.25, 1.5)] * WRINKLES) * PIXEL)
_TABLES = [table.host for table in (_RANGES, _PRESENT, _WRINKLE, _MOVES, _WIDTHS, NORMAL, CIRCLE)]


def _principal_lines(identity: Draws, template: Array) -> Array:
    ranges = _RANGES[template]
    values = identity.uniform(ranges[..., 0], ranges[..., 1], _PRINCIPALS, 7)
    head, tail, s = values[:, :, None, 0:2], values[:, :, None, 2:4], values[:, :, None, 4:5]
    ends = values[:, :, _SPAN_ENDS.beside(values), None]
    return blossom(head, control_point(head, tail, 0.5, s), tail, ends[:, :, 0], ends[:, :, 1])


def _wrinkles(identity: Draws, sample: Draws) -> Array:
    values = identity.within(_WRINKLE, WRINKLES)
    head = values[..., :2]
    tail = head + values[..., 2:] * identity.direction(WRINKLES)
    s = (identity.normal(WRINKLES, 1) * 0.4).clip(-0.6, 0.6)
    t = (identity.normal(WRINKLES, 1) * 0.4 + 0.5).clip(0.3, 0.7)
    moves = sample.within(_MOVES, WRINKLES)
    head, tail = head + moves[..., 0:2], tail + moves[..., 2:4]
    s, t = s + moves[..., 4:5], t + moves[..., 5:6]
    return library(head).stack([head, control_point(head, tail, t, s), tail], 2)


def _sample(ids: Array, samples: Array, salt: int, *_: object) -> tuple[Array, Array, Array]:
    keys = salted_keys(salt, ids)
    identity = Draws(keys, 1 + 7 * _PRINCIPALS + 6 * WRINKLES)
    sample = Draws(sample_keys(keys, samples), 1 + _PRINCIPALS + 7 * WRINKLES)
    kind = identity.below(len(_PRESENT.host))
    template = kind // (len(_PRESENT.host) // len(TEMPLATES))
    curves = [_principal_lines(identity, template), _wrinkles(identity, sample)]
    widths = sample.within(_WIDTHS) * _PRESENT[kind]
    return library(keys).concatenate(curves, 1), widths, sample.chance(0.8)


def sample_bezier_creases(ids: Array, samples: Array, seed: int) -> tuple[Array, Array, Array]:
    """Return control points (B, 18, 3, 2), widths (B, 18) and which pictures are blurred (B,).

    The curves are the distal, proximal and thenar creases, the bridge or fork, and the wrinkles.
    """
    sample = native("sample_bezier_creases", _sample) if isinstance(ids, np.ndarray) else _sample
    return sample(
        ids, samples, stream_salt(seed, "bezier creases"), *_TABLES, torch.get_num_threads()
    )
