"""Vessels under skin: LSAP-PV's layered absorption and a projection, over `rasterize_segments`."""

from typing import NamedTuple

import torch
from torch import Tensor

from fastpalm.ops.backends import Backend
from fastpalm.ops.checks import check_beside, check_tensor
from fastpalm.ops.outputs import sum_dtype
from fastpalm.ops.strokes import Size, rasterize_segments


class Absorption(NamedTuple):
    """Absorption coefficients at one wavelength, per mm: numbers, or tensors of shape ().

    The defaults are effective values that give the contrast of LSAP-PV's patterns. They are not
    measured spectra.
    """

    water: float | Tensor = 0.98
    melanin: float | Tensor = 0.70
    blood: float | Tensor = 0.56
    collagen: float | Tensor = 0.07


class Skin(NamedTuple):
    """Three layers of skin for each image. Every field is (B,)."""

    epidermis: Tensor  # the upper epidermis's thickness, in mm
    melanin_layer: Tensor  # thickness, in mm
    dermis: Tensor  # thickness, in mm
    melanin: Tensor  # concentrations, from 0 to 1
    blood: Tensor
    collagen: Tensor
    gain: Tensor  # a factor on every absorption coefficient


ABSORPTION = Absorption()


def transform(matrix: Tensor, points: Tensor) -> Tensor:
    """Apply (B, R, D + 1) to points (B, S, K, D) with a 1 appended -> (B, S, K, R).

    Written out, since a matrix product's rounding follows the batch size and autocast. The result
    lies in memory one coordinate after another, which makes the next such step fast.
    """
    *columns, moved = matrix[..., None, None].unbind(2)
    for column, coordinate in zip(columns, points[:, None].unbind(-1), strict=True):
        moved = (column * coordinate).add_(moved)
    return moved.movedim(1, -1)


def transmittance(depth: Tensor, skin: Skin, absorption: Absorption = ABSORPTION) -> Tensor:
    """Return the share of light that reaches `depth` (B, S), in mm into the dermis.

    These are LSAP-PV's Eq. 3 and 4. Nothing absorbs below the dermis.
    """
    epidermis, melanin_layer, dermis, melanin, blood, collagen, gain = (
        torch.stack(skin).to(depth.dtype)[..., None].unbind()
    )
    above = (1 - melanin) * absorption.water * epidermis
    above = above + melanin * absorption.melanin * melanin_layer
    within = (1 - blood - collagen) * absorption.water
    within = within + blood * absorption.blood + collagen * absorption.collagen
    crossed = torch.minimum(depth.clamp(min=0), dermis)
    # Adding depth * 0 keeps an infinite depth from being clamped out of sight.
    return torch.exp(-gain * (above + within * crossed) + depth * 0)


def project_vessels(
    points: Tensor, radii: Tensor, view: Tensor, skin: Skin, absorption: Absorption = ABSORPTION
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the points, widths and values of the segments that `rasterize_vessels` draws."""
    check_tensor("points", points)
    if points.ndim != 4 or points.shape[2:] != (2, 3):
        raise ValueError(f"points must have shape (B, S, 2, 3), got {tuple(points.shape)}")
    check_beside("radii", radii, points.shape[:2], points)
    check_beside("view", view, (points.shape[0], 3, 4), points)
    for name, table, kind in (("skin", skin, Skin), ("absorption", absorption, Absorption)):
        if not isinstance(table, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, got {type(table).__name__}")
    for name, field in zip(Skin._fields, skin, strict=True):
        check_beside(f"skin.{name}", field, points.shape[:1], points)
    for name, value in zip(Absorption._fields, absorption, strict=True):
        if isinstance(value, Tensor):
            check_beside(f"absorption.{name}", value, (), points)
        elif not 0 <= value < float("inf"):
            raise ValueError(f"absorption.{name} must be finite and at least 0, got {value!r}")

    wide = sum_dtype(points)
    view = view.to(wide)
    seen = transform(view, points.to(wide))
    # A unit of length is drawn as the root of the area that the view's first two rows span.
    rows = view[:, :2, None, :3] * view[:, None, :2, :3]
    gram = rows[..., 0] + rows[..., 1] + rows[..., 2]
    squared_area = gram[:, 0, :1] * gram[:, 1, 1:] - gram[:, 0, 1:] * gram[:, 1, :1]
    scale = squared_area.clamp(min=torch.finfo(wide).tiny).sqrt().sqrt()
    depth = (seen[:, :, 0, 2] + seen[:, :, 1, 2]) * 0.5
    return seen[..., :2], radii.to(wide) * (2 * scale), transmittance(depth, skin, absorption)


def rasterize_vessels(
    points: Tensor,
    radii: Tensor,
    view: Tensor,
    skin: Skin,
    size: Size,
    *,
    absorption: Absorption = ABSORPTION,
    backend: Backend = "auto",
) -> Tensor:
    """Draw 3-D segments as seen through skin: each pixel is its darkest vessel's darkness, or 0.

    points (B, S, 2, 3); radii (B, S), in the same unit, with 0 as padding; view (B, 3, 4), which
    maps (x, y, z, 1) to a pixel's x, its y, and the depth into the dermis in mm
    -> (B, 1, H, W) in the dtype of `points`. A segment's darkness is the `transmittance` down to
    its middle. Gradients reach points, radii, view, skin and absorption.
    """
    flat, widths, darkness = project_vessels(points, radii, view, skin, absorption)
    return rasterize_segments(flat, widths, size, darkness, backend=backend).to(points.dtype)
