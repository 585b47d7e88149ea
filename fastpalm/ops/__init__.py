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

__all__ = [
    "binarize_top",
    "crease_energy",
    "lfeb",
    "line_energy",
    "line_orientation",
    "pcem",
    "rasterize_bezier",
    "rasterize_segments",
]
