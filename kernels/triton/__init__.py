"""The Triton backend, which needs nothing that torch does not bring."""

from fastpalm.kernels.triton.filters import (
    enhance,
    enhance_backward,
    filter_adjoint,
    filter_at,
    filter_max,
)
from fastpalm.kernels.triton.masks import binarize, pcem
from fastpalm.kernels.triton.runtime import obstacle
from fastpalm.kernels.triton.strokes import draw, draw_backward

__all__ = [
    "binarize",
    "draw",
    "draw_backward",
    "enhance",
    "enhance_backward",
    "filter_adjoint",
    "filter_at",
    "filter_max",
    "obstacle",
    "pcem",
]
