"""Constrained constructive growth of vascular trees. csrc/tree.cpp is the fast twin.

Vessel i runs from node parents[i] to node i, and feeds fed[i] terminals. Both twins round alike, in
float32, so that an install without a compiler has the same identities.
"""

import itertools

import numpy as np
import torch

from fastpalm.synth.arrays import Array
from fastpalm.synth.batches import padded
from fastpalm.synth.native import native
from fastpalm.synth.randomness import levels, words
from fastpalm.synth.trunks import MOST_NODES


def _cotangents() -> Array:
    """Return, by the terminals that a vessel feeds, what `least_volume` needs to branch off it.

    By Murray's law an arm's cross-section is the terminals it feeds to the power 2/3. These are the
    cotangents of the angles in a triangle whose sides are the three cross-sections.
    """
    fed = np.arange(MOST_NODES, dtype=np.float64).clip(1)
    squares = np.stack([fed + 1, fed, np.ones_like(fed)], 1) ** (4 / 3)
    total = squares.sum(1, keepdims=True)
    four_areas = np.sqrt(total**2 - 2 * (squares**2).sum(1, keepdims=True))
    return ((total - 2 * squares) / four_areas).astype(np.float32)


def _half_unit_vectors(count: int) -> Array:
    """Return points spread evenly over a sphere of radius 0.5, on a Fibonacci spiral."""
    z, angle = (2 * np.arange(count) + 1) / count - 1, np.arange(count) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - z * z)
    return (np.stack([ring * np.cos(angle), ring * np.sin(angle), z], 1) / 2).astype(np.float32)


COTANGENTS, _DIRECTIONS = _cotangents(), _half_unit_vectors(4096)
_ONE = np.float32(1)  # keeps NumPy 1's scalar arithmetic in float32


def _dot(a: Array, b: Array) -> Array:
    terms = (a * b).T
    return terms[0] + terms[1] + terms[2]


def least_volume(ends: Array, cotangents: Array) -> Array:
    """Return the junction that gives arms to `ends` (3, 3) the least blood volume.

    That is their weighted Fermat point, whose barycentric coordinates have a closed form.
    """
    sides = ends[[1, 2, 0]] - ends, ends[[2, 0, 1]] - ends
    normal = np.cross(sides[0][0], sides[1][0])
    pulls = _dot(*sides) + np.sqrt(_dot(normal, normal)) * cotangents
    if (pulls <= 1e-6).any():  # that end's arm outweighs the others, and shrinks to nothing
        return ends[np.argmax(pulls <= 1e-6)]
    shares = 1 / pulls
    return _dot(ends.T, shares) * (_ONE / (shares[0] + shares[1] + shares[2]))


def junction(ends: Array, cotangents: Array) -> Array:
    """Go from the ends' centre towards the least volume, and stop once an arm is down to 1."""
    centre = (ends[0] + ends[1] + ends[2]) * (1 / 3)
    way, arms = least_volume(ends, cotangents) - centre, ends - centre
    ahead, spare = _dot(arms, way), _dot(arms, arms) - 1
    if (spare <= 0).any():
        return centre
    crossing = ahead * ahead - _dot(way, way) * spare
    met = (ahead > 0) & (crossing > 0)
    return centre + way * (spare[met] / (ahead[met] + np.sqrt(crossing[met]))).min(initial=1)


def _nearest_vessel(nodes: Array, parents: Array, point: Array) -> int:
    vessels = np.flatnonzero(parents >= 0)
    way, offset = nodes[vessels] - nodes[parents[vessels]], point - nodes[parents[vessels]]
    along = (_dot(offset, way) * (1 / (_dot(way, way) + 1e-12))).clip(0, 1)
    away = offset - along[:, None] * way
    return int(vessels[_dot(away, away).argmin()])


def _wind(key: Array, nodes: Array, parents: Array, directions: Array) -> tuple[Array, Array]:
    """Walk every vessel in unit steps, towards its far end plus half a random unit vector."""
    keys, vessels = words(key[None], len(nodes))[0], np.flatnonzero(parents >= 0)
    at, steps, owners = nodes[parents[vessels]], [], []
    for step in itertools.count():
        way = nodes[vessels] - at
        left = np.sqrt(_dot(way, way))
        on, reached = left > 1, nodes[vessels]
        drawn = levels(keys[vessels[on]], step + 1)[:, step] % len(directions)
        heading = way[on] + directions[drawn] * left[on, None]
        reached[on] = at[on] + heading * (1 / np.sqrt(_dot(heading, heading)))[:, None]
        steps.append(np.stack([at, reached], 1))
        owners.append(vessels)
        at, vessels = reached[on], vessels[on]
        if not len(vessels):
            break
    order = np.concatenate(owners).argsort(kind="stable")
    return np.concatenate(steps)[order], np.concatenate(owners)[order]


def grow_reference(*arguments: Array) -> tuple[Array, Array]:
    *trees, cotangents, directions, _threads = arguments
    rows = []
    for key, nodes, parents, fed, size, terminals, count in zip(*trees, strict=True):
        for fork, terminal in zip(itertools.count(size, 2), terminals[:count]):
            split, tip = _nearest_vessel(nodes, parents, terminal), fork + 1
            ends = np.stack([nodes[parents[split]], nodes[split], terminal])
            nodes[fork], nodes[tip] = junction(ends, cotangents[fed[split]]), terminal
            parents[[fork, split, tip]] = parents[split], fork, fork
            fed[fork] = fed[split]
            while parents[tip] >= 0:
                fed[tip] += 1
                tip = parents[tip]
        rows.append(_wind(key, nodes, parents, directions))
    return padded(rows, 3, "int32")


def grow(
    keys: Array,
    nodes: Array,
    parents: Array,
    fed: Array,
    sizes: Array,
    terminals: Array,
    counts: Array,
) -> tuple[Array, Array]:
    """Join the first `counts` of `terminals` (N, T, 3) to trunks of `sizes` nodes, in place.

    Returns the steps of the winding vessels, (N, 3, S, 2), and the vessel of each, (N, S).
    """
    arrays = keys, nodes, parents, fed, sizes, terminals, counts, COTANGENTS, _DIRECTIONS
    return native("grow_trees", grow_reference)(*arrays, torch.get_num_threads())
