"""Palm-vein identities: a PVTree vascular tree and the LSAP skin over it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastpalm.ops import Skin
from fastpalm.synth import trunks
from fastpalm.synth.arrays import Array, Device, Table, on_host, upload
from fastpalm.synth.batches import distinct
from fastpalm.synth.growth import grow
from fastpalm.synth.pairs import Integers, checked_integers
from fastpalm.synth.randomness import Draws, identity_keys, words

# LSAP-PV's Table 1 in the order of `Skin`, and a gain that spans the contrasts of its release.
_SKIN = Table(
    [
        (0.085, 0.145),
        (0.015, 0.015),
        (1.31, 3.31),
        (0.008, 0.43),
        (0.0025, 0.02),
        (0.15, 0.3),
        (4 / 7, 10 / 7),
    ]
)
_TERMINALS = Table([(0, 70), (0, 70), (-10, 10)])
_RADII = Table([0, *(0.27 / 2 * (1.5 + 0.08 * np.arange(1, trunks.MOST_NODES)))])  # by terminals


@dataclass(frozen=True)
class VeinTrees:
    """One palm a row. Points are (x, z, depth): 0-70 across, 0-80 from wrist to fingers, about 0.

    Vessel i runs from node `parents[i]` to node i. Roots and padding have parent -1 and radius 0.
    """

    layouts: Tensor  # (B,), from 0 to 3
    nodes: Tensor  # (B, V, 3): the trunk's, then a junction and its terminal in turn
    parents: Tensor  # (B, V)
    radii: Tensor  # (B, V), as drawn
    steps: Tensor  # (B, S, 2, 3): the vessels as they wind, in unit steps
    vessels: Tensor  # (B, S): whose step each is; padding is a root's
    skin: Skin


def _keys(ids: Array, seed: int) -> Array:
    """Return keys for the layout, the rest of the identity, and the winding."""
    return words(identity_keys(seed, "vein trees", ids), 3).T


def _layouts(keys: Array) -> Array:
    return Draws(keys, 1).below(len(trunks.LAYOUTS))


def layouts_of(ids: Array, seed: int) -> Array:
    return _layouts(_keys(ids, seed)[0])


def vein_trees(ids: Integers, *, seed: int = 0, device: Device = "cpu") -> VeinTrees:
    """Grow the trees that `vein_patterns` draws, on torch's threads, once for each distinct id."""
    place = torch.device(device)
    unique, repeat = distinct(on_host(checked_integers("ids", ids)), place)
    layout_keys, keys, winding_keys = _keys(unique, seed)
    layouts = _layouts(layout_keys)
    identity = Draws(keys, 8 + 3 * (trunks.MOST_TRUNK_NODES + trunks.MOST_TERMINALS))
    skin = identity.within(_SKIN)
    nodes, parents, fed = trunks.NODES[layouts], trunks.PARENTS[layouts], trunks.FED[layouts]
    jitter = trunks.JITTER[layouts]
    nodes[:, : trunks.MOST_TRUNK_NODES] += identity.uniform(-jitter, jitter, *jitter.shape[1:])
    counts = identity.integer(trunks.FEWEST_TERMINALS, trunks.MOST_TERMINALS)
    terminals = identity.within(_TERMINALS, trunks.MOST_TERMINALS)
    steps, vessels = grow(
        winding_keys, nodes, parents, fed, trunks.SIZES[layouts], terminals, counts
    )

    def rows(array: Array) -> Tensor:
        return repeat(upload(array, place))

    return VeinTrees(
        rows(layouts).long(),
        rows(nodes),
        rows(parents),
        rows(_RADII[fed]),
        rows(steps).movedim(1, -1),
        rows(vessels).long(),
        Skin(*rows(skin).unbind(1)),
    )
