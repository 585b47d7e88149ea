"""Quadratic Bézier curves. A point's last axis is (x, y)."""

import numpy as np

from fastpalm.synth.arrays import Array, Table

_QUARTER_TURN = Table([-1, 1])
_SWAP = Table([1, 0], "int64")
_BORDER_LAG = np.array([0, 1], np.float32)


def on_border(u: Array) -> Array:
    """Return the points of the unit square's border, clockwise from 0 at the top left to 4."""
    return (1.5 - np.abs(u - _BORDER_LAG - 1.5)).clip(0, 1)


def control_point(head: Array, tail: Array, t: float | Array, s: Array) -> Array:
    """Return the point t of the way from tail to head, and s times that way's length aside."""
    way = head - tail
    return tail + t * way + s * (way[..., _SWAP.beside(way)] * _QUARTER_TURN.beside(way))


def across_square(head: Array, tail: Array, t: float | Array, s: Array) -> Array:
    """Return (B, C, 3, 2): curves between two places `on_border`, bent by `control_point`."""
    head, tail = on_border(head), on_border(tail)
    return np.stack([head, control_point(head, tail, t, s), tail], 2)


def blossom(head: Array, middle: Array, tail: Array, u: Array, v: Array) -> Array:
    """Return the curve's point where u = v, and else the control point of its part from u to v."""
    first, second = head + u * (middle - head), middle + u * (tail - middle)
    return first + v * (second - first)
