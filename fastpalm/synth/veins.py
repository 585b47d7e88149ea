"""Palm-vein identities as patterns: a tree seen through its skin, under creases."""

import numpy as np
import torch
from torch import Tensor

from fastpalm.ops.vessels import ABSORPTION, Absorption, project_vessels
from fastpalm.synth import trunks
from fastpalm.synth.arrays import Array, Device, Table, upload
from fastpalm.synth.pairs import Integers, host_pairs
from fastpalm.synth.randomness import Draws, identity_keys, sample_keys, unit_vectors
from fastpalm.synth.strokes import PIXEL, Strokes, checked_side
from fastpalm.synth.trees import layouts_of, vein_trees
from fastpalm.synth.vein_creases import vein_creases

_CENTRE = (35, 40)  # of the palm, in x and z
_ENLARGED = 265 * PIXEL
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


def _roi_view(degrees: float, right: float, down: float, side: float) -> Array:
    """Map a point, taken from the palm's centre, to the ROI's unit square and its depth in mm."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    across = np.array([[cos, sin, 0, side / 2 - right], [sin, -cos, 0, side / 2 - down]]) / side
    return [*across, [0, 0, 0.1, 1.3]]


_ROI_VIEWS = Table([_roi_view(*layout.roi) for layout in trunks.LAYOUTS])


def _views(layouts: Array, sample: Draws) -> Array:
    """Return (B, 3, 4): a turn about the line from wrist to fingers, and then the layout's ROI."""
    cos, sin = unit_vectors(sample.uniform(-2 / 360, 2 / 360, 1)).transpose(2, 0, 1)
    by_x, by_z, by_depth, shift = _ROI_VIEWS[layouts].transpose(2, 0, 1)
    by_x, by_depth = by_x * cos + by_depth * sin, by_depth * cos - by_x * sin
    return np.stack([by_x, by_z, by_depth, shift - by_x * _CENTRE[0] - by_z * _CENTRE[1]], 2)


def _perspectives(sample: Draws) -> Array:
    """Return (B, 3, 3): enlarge, move each corner inward, and crop."""
    inward = sample.uniform(0, 13 * PIXEL, 4, 2) * (1 - 2 * _CORNERS)
    corners = _CORNERS * _ENLARGED + inward - sample.uniform(0, _ENLARGED - 1, 1, 2)
    # The map from the unit square to a quadrilateral, by Cramer's rule.
    origin, right, far, below = corners.transpose(1, 2, 0)
    a, b, skew = right - far, below - far, origin - right + far - below
    determinant = a[0] * b[1] - a[1] * b[0]
    g = (skew[0] * b[1] - skew[1] * b[0]) / determinant
    h = (a[0] * skew[1] - a[1] * skew[0]) / determinant
    by_x, by_y = right - origin + g * right, below - origin + h * below
    return np.array([[*by_x, g], [*by_y, h], [*origin, np.ones_like(g)]]).T


def vein_strokes(
    ids: Integers,
    samples: Integers,
    *,
    seed: int = 0,
    creases: bool = True,
    absorption: Absorption = ABSORPTION,
    device: Device = "cpu",
) -> Strokes:
    """Return the geometry that `vein_patterns` draws: the creases' segments, then the vessels'."""
    identities, numbers = host_pairs(ids, samples)
    place = torch.device(device)
    trees = vein_trees(identities, seed=seed, device=place)
    keys = sample_keys(identity_keys(seed, "vein samples", identities), numbers)
    sample = Draws(keys, 11 + trunks.MOST_NODES)
    view = upload(_views(layouts_of(identities, seed), sample), place)
    perspective = upload(_perspectives(sample), place)
    radii = trees.radii * upload(~sample.chance(0.07, trunks.MOST_NODES), place)
    points, widths, darkness = project_vessels(
        trees.steps, radii.gather(1, trees.vessels), view, trees.skin, absorption
    )
    if creases:
        lines = vein_creases(identities, numbers, seed, place)
        # Joined one coordinate after another, as they lie in memory.
        points = torch.cat([lines.control.movedim(-1, 1), points.movedim(-1, 1)], 2).movedim(1, -1)
        widths = torch.cat([lines.widths, widths], 1)
        darkness = torch.cat([torch.ones_like(lines.widths), darkness], 1)
    return Strokes(points, widths, darkness).warped(perspective)


def vein_patterns(
    ids: Integers,
    samples: Integers,
    *,
    seed: int = 0,
    size: int = 256,
    creases: bool = True,
    absorption: Absorption = ABSORPTION,
    device: Device = "cpu",
) -> Tensor:
    """Draw sample `samples[i]` of identity `ids[i]`: (len(ids), 1, size, size), dark on white.

    The result is float32 in [0, 1], and an image depends on (seed, id, sample) alone. Trees grow
    on the CPU, once for each distinct id, and are projected and drawn on `device`.
    """
    checked_side(size)
    strokes = vein_strokes(
        ids, samples, seed=seed, creases=creases, absorption=absorption, device=device
    )
    return strokes.draw(size)
