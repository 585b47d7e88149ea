"""The line ops as sums of shifted slices, eager or under torch.compile.

Autograd would fill a whole image for each slice, and the compiler would run the forward again
inside the backward. So the backward is written out: it gathers every direction's taps, or
scatters the winner's.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.bench.line_peers import (
    BLUR,
    Function,
    LinePeer,
    box_sum,
    in_cache,
    pad,
    stored,
    taps_of,
)
from fastpalm.kernels.bank import LineFilter

# Left alone, Inductor stores partial sums, and makes many kernels of what fits in one.
_ONE_KERNEL: Any = {
    "realize_opcount_threshold": 10**6,
    "realize_reads_threshold": 10**6,
    "realize_acc_reads_threshold": 10**6,
    "compile_threads": 1,
}


def _unpad(grad: Tensor, reach: int) -> Tensor:
    """The transpose of `pad`, in steps that fuse and that keep the layout."""
    grad = stored(grad)
    for dim in (2, 3):
        size = grad.shape[dim] - 2 * reach
        before, inner, after = torch.split(grad, [reach, size, reach], dim)
        position = torch.arange(size, device=grad.device).view(-1, *[1] * (3 - dim))
        grad = inner.addcmul(position == 0, stored(before.sum(dim, keepdim=True)))
        grad = grad.addcmul(position == size - 1, stored(after.sum(dim, keepdim=True)))
    return grad


def _blur(x: Tensor) -> Tensor:
    return box_sum(pad(x, BLUR // 2)) / BLUR**2


class _Shifts:
    def __init__(self, bank: LineFilter, like: Tensor, scatter: bool) -> None:
        self.taps, self.reach, self.scatter = taps_of(bank), bank.reach, scatter
        row = like.shape[3] + 2 * bank.reach
        steps = [[dy * row + dx for dy, dx, _ in line] for line in self.taps]
        self.steps = torch.tensor(steps, device=like.device).T.contiguous()  # (tap, direction)
        self.weights = torch.tensor([weight for *_, weight in self.taps[0]], device=like.device)

    def shifted(self, x: Tensor, dy: int, dx: int) -> Tensor:
        reach = self.reach
        return x[..., reach + dy : dy - reach or None, reach + dx : dx - reach or None]

    def line_sum(self, padded: Tensor, direction: int) -> Tensor:
        (_, _, centre), *line = self.taps[direction]
        total = centre * self.shifted(padded, 0, 0)
        for dy, dx, weight in line:
            total.add_(self.shifted(padded, dy, dx), alpha=weight)
        return total

    def largest(self, x: Tensor) -> Tensor:
        padded = stored(pad(x, self.reach))
        best = self.line_sum(padded, 0)
        for direction in range(1, len(self.taps)):
            best = torch.maximum(best, self.line_sum(padded, direction))
        return best

    def largest_and_index(self, x: Tensor) -> tuple[Tensor, Tensor]:
        padded = stored(pad(x, self.reach))
        totals = [self.line_sum(padded, direction) for direction in range(len(self.taps))]
        best, index = stored(functools.reduce(torch.maximum, totals)), torch.zeros_like(x)
        for direction in reversed(range(len(totals))):
            index = torch.where(totals[direction] == best, direction, index)
        return best, index

    def gathered(self, grad: Tensor, index: Tensor) -> Tensor:
        rim = (2 * self.reach,) * 4
        grad, index = stored(F.pad(grad, rim)), stored(F.pad(index, rim))
        total = self.line_sum(torch.where(index == 0, grad, 0), 0)
        for direction in range(1, len(self.taps)):
            total += self.line_sum(torch.where(index == direction, grad, 0), direction)
        return total

    def scattered(self, grad: Tensor, index: Tensor) -> Tensor:
        rim = 2 * self.reach
        shape = (*grad.shape[:2], grad.shape[2] + rim, grad.shape[3] + rim)
        total, direction = grad.new_zeros(math.prod(shape)), index.long()
        centres = self.shifted(torch.arange(len(total), device=grad.device).view(shape), 0, 0)
        if torch.compiler.is_compiling():  # all taps in one kernel, which stores no places
            taps = torch.arange(len(self.steps), device=grad.device)[:, None, None]
            places = centres[:, :, None] + self.steps[taps, direction[:, :, None]]
            total.index_put_((places,), self.weights[taps] * grad[:, :, None], accumulate=True)
        else:
            for step, weight in zip(self.steps, self.weights, strict=True):
                places = centres + step.take(direction)
                total.index_add_(0, places.flatten(), (weight * grad).flatten())
        return total.view(shape)

    def adjoint(self, grad: Tensor, index: Tensor) -> Tensor:
        return _unpad((self.scattered if self.scatter else self.gathered)(grad, index), self.reach)

    def crease_energy(self, x: Tensor) -> tuple[Tensor, ...]:
        best, index = self.largest_and_index(_blur(x.float()) - x)
        return best.to(x.dtype), index

    def crease_energy_backward(self, grad: Tensor, index: Tensor) -> tuple[Tensor, ...]:
        lines = self.adjoint(grad.float(), index)
        blurred = _unpad(box_sum(F.pad(lines, (BLUR - 1,) * 4)), BLUR // 2) / BLUR**2
        return ((blurred - lines).to(grad.dtype),)

    def lfeb(self, x: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
        best, index = self.largest_and_index(x.float())
        energy = best - x.mean((2, 3), keepdim=True, dtype=torch.float32)
        return torch.addcmul(x, scale[:, None, None], energy).to(x.dtype), index, energy, scale

    def lfeb_backward(
        self, grad: Tensor, index: Tensor, energy: Tensor, scale: Tensor
    ) -> tuple[Tensor, ...]:
        wide = grad.float()
        lines = self.adjoint(wide, index) - wide.mean((2, 3), keepdim=True)
        grad_x = torch.addcmul(wide, scale[:, None, None], lines)
        return grad_x.to(grad.dtype), (wide * energy).sum((0, 2, 3))


class _WrittenOut(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, *inputs: Tensor) -> Any:
        out, *saved = forward(*inputs)
        ctx.save_for_backward(*saved)
        ctx.written_out = backward
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, None, *ctx.written_out(grad, *ctx.saved_tensors)


def shifts(op: str, bank: LineFilter, like: Tensor, *, compiled: bool, scatter: bool) -> Function:
    def built(function: Callable[..., Any]) -> Callable[..., Any]:
        if not compiled:
            return function
        return torch.compile(function, fullgraph=True, dynamic=False, options=_ONE_KERNEL)

    lines = _Shifts(bank, like, scatter)
    if not like.requires_grad:
        peer = (
            LinePeer(lines.largest, _blur)
            if compiled
            else LinePeer(functools.partial(in_cache, lines.largest))
        )
        return peer.function(op, built)
    steps = built(getattr(lines, op)), built(getattr(lines, f"{op}_backward"))
    whole = functools.partial(_WrittenOut.apply, *steps)
    return whole if compiled else lambda x, *more: in_cache(lambda part: whole(part, *more), x)
