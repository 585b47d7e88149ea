"""The plain-torch backend: the definition that the others are tested against."""

import torch

from fastpalm.ops.reference.filters import (
    enhance,
    enhance_backward,
    filter_adjoint,
    filter_at,
    filter_max,
)
from fastpalm.ops.reference.masks import binarize, pcem
from fastpalm.ops.reference.strokes import draw, draw_backward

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


def obstacle(device: torch.device) -> None:
    """The reference runs wherever torch does."""
