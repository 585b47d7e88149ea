"""Long embeddings in two bytes a value, which a CPU multiplies five times as fast as float64.

An embedding is the weighted sum of two rows of bytes: its coarse values, and what those leave.
Each row ends in the eight bytes of its weight.
"""

import torch
from torch import Tensor

_LARGEST = 127
_TAIL = 8
_SPAN = 2**17  # values whose products cannot overflow int32


def pack(embeddings: Tensor) -> Tensor:
    """(N, D) float32 -> (N, 2, D + 8) int8, within 1 / 64,000 of each embedding's largest value."""
    low, high = embeddings.aminmax(dim=1, keepdim=True)
    step = torch.maximum(-low, high).div_(_LARGEST).clamp_(min=torch.finfo(torch.float32).tiny)
    steps = embeddings / step
    coarse = steps.round()
    packed = embeddings.new_empty((len(steps), 2, steps.shape[1] + _TAIL), dtype=torch.int8)
    packed[:, 0, :-_TAIL] = coarse
    packed[:, 1, :-_TAIL] = steps.sub_(coarse).mul_(2 * _LARGEST).round_()
    weights = torch.stack([step.double(), step.double() / (2 * _LARGEST)], 1)
    packed[..., -_TAIL:] = weights.view(torch.int8)
    return packed


def _values_and_weights(packed: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    rows = packed.flatten(0, 1)
    weights = rows[:, -_TAIL:].contiguous().view(torch.float64)
    return torch.split(rows[:, :-_TAIL], _SPAN, 1), weights


def packed_products(first: Tensor, second: Tensor) -> Tensor:
    """A and B packed embeddings -> their (A, B) float64 dot products."""
    (left, left_weights), (right, right_weights) = map(_values_and_weights, (first, second))
    sums = first.new_zeros((len(first), 2 * len(second)), dtype=torch.float64)
    for some, others in zip(left, right, strict=True):
        products = torch._int_mm(some, others.T)
        for row in range(2):
            sums.addcmul_(products[row::2], left_weights[row::2])
    sums.mul_(right_weights.T)
    return sums[:, 0::2] + sums[:, 1::2]
