"""The classical matcher, which needs no training: line orientations, compared over shifts."""

import functools
import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.data.workers import BATCH_PIXELS
from fastpalm.models.precision import has_byte_products
from fastpalm.ops.checks import FLOATS_OR_BYTES, check_image
from fastpalm.ops.filter_primitives import filter_max
from fastpalm.ops.options import Options
from fastpalm.ops.reference.masks import round_off

_DIRECTIONS = 12
_LINES: Options = (17, _DIRECTIONS, 1, "replicate", "gaussian", "mean", "auto")
_CELL = 4  # pixels a side. Codes hold a cell at every half cell
_BLOCK, _BLOCKS = 10, 3  # cells a side; blocks a side
_REACH = 4  # of a shift, in cells
_MARGIN = 4  # pixels that the farthest shifts need round the image
_SHIFTS = [
    shift
    for shift in itertools.product(range(-_REACH, _REACH + 1), repeat=2)
    if math.hypot(*shift) < _REACH + 0.5
]
# All that is summed is a small whole number, so a score has the same bits in any order of adding.
_PIXEL_LENGTH = 7  # a cell's 16 fit a byte
_BLOCK_LENGTH = 512  # its values are clipped to a byte only where most of the block is blank


def _window_sums(x: Tensor, count: int, *, spacing: int = 1, stride: int = 1) -> Tensor:
    """Sum count x count windows over the first two axes. Pooling takes many times as long."""
    for _axis in range(2):
        span = len(x) - spacing * (count - 1)
        terms = (x[start : start + span : stride] for start in range(0, spacing * count, spacing))
        x = functools.reduce(torch.add, terms).transpose(0, 1)
    return x


class _Blocks:
    """Cuts blocks from codes, with the images along the last axis so that each copy is of rows."""

    def __init__(self, codes: Tensor, dtype: torch.dtype) -> None:
        self.cells = codes.permute(2, 3, 1, 0).contiguous().float()
        x, y = self.cells.unbind(2)
        fours = _window_sums(x.square().addcmul_(y, y), 2, spacing=2)
        squares = _window_sums(fours, _BLOCK // 2, spacing=4)
        self.units, self.dtype = squares.clamp_(min=1).sqrt_().div_(_BLOCK_LENGTH), dtype

    def at(self, top: int, left: int) -> Tensor:
        """Return (values, N): the block at this place, of length `_BLOCK_LENGTH` or blank."""
        block = self.cells[top : top + 2 * _BLOCK : 2, left : left + 2 * _BLOCK : 2]
        block = block.div(self.units[top, left]).round_().clamp_(-127, 127)
        return block.flatten(0, 2).to(self.dtype)


class CodeMatcher:
    """Compares the direction of the darkest line at each pixel, in blocks that shift apart."""

    name = "orientation code 1"  # another number for any change of the scores
    size = 128

    def encode(self, images: Tensor) -> Tensor:
        """(N, 1, 128, 128) uint8 or float -> (N, 2, 67, 67) int8: each cell's sum of directions."""
        check_image(images, FLOATS_OR_BYTES)
        if images.shape[1:] != (1, self.size, self.size):
            wanted = f"(N, 1, {self.size}, {self.size})"
            raise ValueError(f"images must have shape {wanted}, got {tuple(images.shape)}")
        # A line's angle is doubled, so that 0 and 180 degrees are one. The half step keeps the
        # rounding below away from ties.
        angles = (torch.arange(_DIRECTIONS) + 0.5) * (2 * math.pi / _DIRECTIONS)
        arrows = torch.stack([angles.cos(), angles.sin()], 1).mul(_PIXEL_LENGTH).round().char()
        arrows = F.pad(arrows, (0, 0, 0, 1)).to(images.device)  # the last is for flat areas
        codes = []
        for batch in torch.split(images.detach(), BATCH_PIXELS // self.size**2):
            batch = batch.float()
            energy, direction = filter_max(batch, True, *_LINES)
            noise = round_off(batch)
            if not noise.isfinite().all():
                raise ValueError("images must not hold NaN or infinity")
            direction.masked_fill_(energy.abs_() <= noise, _DIRECTIONS)
            direction = F.pad(direction[:, 0], (_MARGIN,) * 4, value=_DIRECTIONS)
            pixels = F.embedding(direction.permute(1, 2, 0).int(), arrows)  # (H, W, N, 2)
            codes.append(_window_sums(pixels, _CELL, stride=_CELL // 2).permute(2, 3, 0, 1))
        return torch.cat(codes).contiguous()

    def score(self, first: Tensor, second: Tensor) -> Tensor:
        """Codes of A and of B images -> (A, B) float64: the mean of each block's best cosine."""
        # torch's product of bytes is wrong for a matrix of one row, and gains little on a few.
        in_bytes = min(len(first), len(second)) >= 16 and has_byte_products(first.device)
        multiply = torch._int_mm if in_bytes else torch.mm
        terms, sums = (torch.int8, torch.int32) if in_bytes else (torch.float32, torch.float32)
        left, right = _Blocks(first, terms), _Blocks(second, terms)
        total, best, product = first.new_zeros((3, len(first), len(second)), dtype=sums).unbind()
        corners = range(_REACH, _REACH + 2 * _BLOCK * _BLOCKS, 2 * _BLOCK)
        for y, x in itertools.product(corners, repeat=2):
            best.fill_(-(_BLOCK_LENGTH**2))
            for dy, dx in _SHIFTS:  # each image moves half the way, so their order does not matter
                multiply(left.at(y + dy, x + dx).T, right.at(y - dy, x - dx), out=product)
                torch.maximum(best, product, out=best)
            total += best.clamp_(max=_BLOCK_LENGTH**2)
        return total.double().mul_((_BLOCKS * _BLOCK_LENGTH) ** -2)
