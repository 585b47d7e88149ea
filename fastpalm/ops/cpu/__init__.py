"""The CPU backend: thin calls into the C++ core."""

from fastpalm.ops.cpu.lines import (
    binarize,
    enhance,
    enhance_backward,
    filter_adjoint,
    filter_at,
    filter_max,
    pcem,
)
from fastpalm.ops.cpu.loader import (
    instruction_set,
    instruction_sets,
    obstacle,
    use_instruction_set,
)
from fastpalm.ops.cpu.strokes import draw, draw_backward

__all__ = [
    "binarize",
    "draw",
    "draw_backward",
    "enhance",
    "enhance_backward",
    "filter_adjoint",
    "filter_at",
    "filter_max",
    "instruction_set",
    "instruction_sets",
    "obstacle",
    "pcem",
    "use_instruction_set",
]
