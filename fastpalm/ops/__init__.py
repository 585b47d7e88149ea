"""Fused, differentiable line filters and rasterizers, for CPUs and NVIDIA GPUs."""

from fastpalm.ops.lines import (
    binarize_top,
    crease_energy,
    lfeb,
    line_energy,
    line_orientation,
    pcem,
)
from fastpalm.ops.strokes import rasterize_bezier, rasterize_segments
from fastpalm.ops.vessels import Absorption, Skin, rasterize_vessels

__all__ = [
    "Absorption",
    "Skin",
    "binarize_top",
    "crease_energy",
    "lfeb",
    "line_energy",
    "line_orientation",
    "pcem",
    "rasterize_bezier",
    "rasterize_segments",
    "rasterize_vessels",
]
