"""The CUDA C++ backend: register-tiled line kernels, compiled at run time through CuPy."""

from fastpalm.kernels.cuda.filters import (
    enhance,
    enhance_backward,
    filter_adjoint,
    filter_at,
    filter_max,
)
from fastpalm.kernels.cuda.masks import binarize, pcem
from fastpalm.kernels.cuda.runtime import obstacle

# A rasterizer has no reuse in registers to gain, so Triton's serves both GPU backends.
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
