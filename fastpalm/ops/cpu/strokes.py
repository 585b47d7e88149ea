"""The rasterizer on CPUs."""

from fastpalm.ops.reference import draw, draw_backward

__all__ = ["draw", "draw_backward"]
