"""The line ops as a skilled user of torch or OpenCV would write them. All replicate the border."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.kernels.bank import LineFilter

Filter = Callable[[Tensor], Tensor]
Taps = list[list[tuple[int, int, float]]]  # [direction][tap] = (dy, dx, weight)

_BLUR = 11
_CACHED_PIXELS = 2**16  # a CPU is fastest on about this many at a time
# Left alone, Inductor stores partial sums, and makes many kernels of what fits in one.
ONE_KERNEL = {
    "realize_opcount_threshold": 10**6,
    "realize_reads_threshold": 10**6,
    "realize_acc_reads_threshold": 10**6,
    "max_fusion_size": 10**3,
    "compile_threads": 1,
}


def _taps(bank: LineFilter) -> Taps:
    return [
        [(0, 0, bank.weights[0])]
        + [
            (side * dy, side * dx, weight)
            for (dy, dx), weight in zip(line, bank.weights[1:], strict=True)
            for side in (1, -1)
        ]
        for line in bank.offsets
    ]


def _dense_bank(bank: LineFilter) -> Tensor:
    kernels = torch.zeros(len(bank.offsets), 2 * bank.reach + 1, 2 * bank.reach + 1)
    for kernel, line in zip(kernels, _taps(bank), strict=True):
        for dy, dx, weight in line:
            kernel[bank.reach + dy, bank.reach + dx] = weight
    return kernels


def _pad(x: Tensor, reach: int) -> Tensor:
    return F.pad(x, (reach,) * 4, mode="replicate")


def _stored(x: Tensor) -> Tensor:
    """Make Inductor store x, which it would otherwise compute again for every tap."""
    return x.as_strided(x.shape, x.stride())


def _largest(responses: Tensor) -> Tensor:
    if responses.requires_grad:
        return responses.max(1, keepdim=True).values
    return responses.amax(1, keepdim=True)


def _in_cache(work: Filter, x: Tensor) -> Tensor:
    if x.device.type != "cpu":
        return work(x)
    at_once = max(torch.get_num_threads() * _CACHED_PIXELS // x[0].numel(), 1)
    return torch.cat([work(part) for part in x.split(at_once)])


def _planes(x: Tensor) -> Tensor:
    return x.reshape(-1, 1, *x.shape[2:])


def _pooled_blur(x: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(_pad(x, _BLUR // 2), (_BLUR, 1), 1), (1, _BLUR), 1)


def _opencv_planes(work: Callable[[Any], Any], x: Tensor) -> Tensor:
    planes = _planes(x).contiguous().numpy()[:, 0]
    return torch.from_numpy(np.stack([work(plane) for plane in planes])).view(x.shape)


def _fastest_blur(x: Tensor) -> Tensor:
    if x.device.type != "cpu":
        return _pooled_blur(x)
    if x.requires_grad:
        return _shifted_blur(x)
    box = functools.partial(cv2.blur, ksize=(_BLUR, _BLUR), borderType=cv2.BORDER_REPLICATE)
    return _opencv_planes(box, x)


class _BoxSum(torch.autograd.Function):
    """Sums over windows that lie inside x. Its transpose is itself, over zeros all round."""

    @staticmethod
    def forward(_ctx: Any, x: Tensor) -> Tensor:
        return _box_sum(x)

    @staticmethod
    def backward(_ctx: Any, grad: Tensor) -> Tensor:
        return _box_sum(F.pad(grad, (_BLUR - 1,) * 4))


def _box_sum(x: Tensor) -> Tensor:
    for dim in (2, 3):
        x, size = _stored(x), x.shape[dim] - _BLUR + 1
        total = x.narrow(dim, 0, size) + x.narrow(dim, 1, size)
        for start in range(2, _BLUR):
            total += x.narrow(dim, start, size)
        x = total
    return _stored(x)


def _shifted_blur(x: Tensor) -> Tensor:
    summed: Tensor = _BoxSum.apply(_pad(x, _BLUR // 2))  # type: ignore[no-untyped-call]
    return summed / _BLUR**2


def _selected(flat: Tensor, keep: int) -> Tensor:
    if flat.device.type == "cpu":
        return torch.from_numpy(np.partition(flat.float().numpy(), -keep)[:, -keep])
    return flat.topk(keep, sorted=False).values.amin(1)


@dataclass(frozen=True)
class LinePeer:
    lines: Filter  # the largest response over directions
    blur: Filter = _fastest_blur
    threshold: Callable[[Tensor, int], Tensor] = _selected
    widens: bool = True  # works in float32

    def line_energy(self, x: Tensor) -> Tensor:
        return self.lines(x.float() if self.widens else x).to(x.dtype)

    def crease_energy(self, x: Tensor) -> Tensor:
        wide = x.float() if self.widens else x
        return self.lines(self.blur(wide) - wide).to(x.dtype)

    def lfeb(self, x: Tensor, scale: Tensor) -> Tensor:
        wide = x.float() if self.widens else x
        energy = self.lines(wide) - wide.mean((2, 3), keepdim=True)
        return torch.addcmul(wide, scale.to(wide.dtype)[:, None, None], energy).to(x.dtype)

    def top_tenth(self, energy: Tensor) -> Tensor:
        flat = energy.flatten(2).flatten(0, 1)
        threshold = self.threshold(flat, math.ceil(flat.shape[1] / 10))
        return (flat >= threshold[:, None]).to(energy.dtype).view(energy.shape)


def conv2d(bank: LineFilter, like: Tensor) -> LinePeer:
    """The way of the papers' authors: dense kernels, a maximum and a sort."""
    kernels = _dense_bank(bank)[:, None, :: bank.dilation, :: bank.dilation].contiguous().to(like)

    def lines(x: Tensor) -> Tensor:
        padded = _pad(_planes(x), bank.reach)
        return _largest(F.conv2d(padded, kernels, dilation=bank.dilation)).view(x.shape)

    return LinePeer(lines, _pooled_blur, lambda flat, keep: flat.sort().values[:, -keep], False)


def fft(bank: LineFilter, like: Tensor) -> LinePeer:
    rim = 2 * bank.reach
    height, width = like.shape[2:]
    size = [2 * cv2.getOptimalDFTSize((side + rim + 1) // 2) for side in (height, width)]
    spectra = torch.fft.rfft2(_dense_bank(bank).to(like.device), size, norm="forward")

    def some_planes(x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(_pad(x, bank.reach), size)
        responses = torch.fft.irfft2(spectrum * spectra, size, norm="forward")
        return _largest(responses)[..., rim : rim + height, rim : rim + width]

    return LinePeer(lambda x: _in_cache(some_planes, _planes(x)).reshape(x.shape))


def opencv(bank: LineFilter, _like: Tensor) -> LinePeer:
    # Cropped to its line, a kernel is often small enough for filter2D's path that skips zeros.
    kernels = []
    for kernel in _dense_bank(bank).numpy():
        left, top, width, height = cv2.boundingRect((kernel != 0).astype(np.uint8))
        kernels.append(kernel[top : top + height, left : left + width].copy())

    def one_plane(plane: Any) -> Any:
        responses = (cv2.filter2D(plane, -1, k, borderType=cv2.BORDER_REPLICATE) for k in kernels)
        return functools.reduce(lambda best, other: cv2.max(best, other, best), responses)

    return LinePeer(functools.partial(_opencv_planes, one_plane))


def _shifted(x: Tensor, dy: int, dx: int, reach: int) -> Tensor:
    return x[..., reach + dy : dy - reach or None, reach + dx : dx - reach or None]


def _shifted_max(padded: Tensor, taps: Taps, reach: int, indexed: bool) -> tuple[Tensor, Tensor]:
    padded = _stored(padded)
    for direction, ((_, _, centre), *line) in enumerate(taps):
        total = centre * _shifted(padded, 0, 0, reach)
        for dy, dx, weight in line:
            total.add_(_shifted(padded, dy, dx, reach), alpha=weight)
        if direction == 0:
            best, index = total, torch.zeros_like(total)
            continue
        if indexed:
            index = torch.where(total > best, direction, index)
        best = torch.maximum(best, total)
    return best, index


def _gathered(grad: Tensor, index: Tensor, taps: Taps, reach: int) -> Tensor:
    rim = (2 * reach,) * 4
    grad, index = _stored(F.pad(grad, rim)), _stored(F.pad(index, rim))
    total = torch.zeros_like(_shifted(grad, 0, 0, reach))
    for direction, line in enumerate(taps):
        chosen, part = torch.where(index == direction, grad, 0), torch.zeros_like(total)
        for dy, dx, weight in line:
            part.add_(_shifted(chosen, dy, dx, reach), alpha=weight)
        total += part
    return _stored(total)


def _scattered(grad: Tensor, index: Tensor, steps: Tensor, weights: Tensor, reach: int) -> Tensor:
    shape = (*grad.shape[:2], *(side + 2 * reach for side in grad.shape[2:]))
    total = grad.new_zeros(math.prod(shape))
    centres = _shifted(torch.arange(len(total), device=grad.device).view(shape), 0, 0, reach)
    direction = index.long()[:, :, None]
    at_once = len(steps) if torch.compiler.is_compiling() else 1  # fused, or else stored
    for taps in torch.arange(len(steps), device=grad.device)[:, None, None].split(at_once):
        places = centres[:, :, None] + steps[taps, direction]
        total.index_add_(0, places.flatten(), (weights[taps] * grad[:, :, None]).flatten())
    return total.view(shape)


def shifts(bank: LineFilter, like: Tensor, *, scatter: bool, eager: bool) -> LinePeer:
    """Sums of shifted slices. Autograd would fill an image for each, so the backward is written
    out: it gathers every direction's taps, or scatters the winner's."""
    taps, reach = _taps(bank), bank.reach
    row = like.shape[3] + 2 * reach
    steps = torch.tensor([[dy * row + dx for dy, dx, _ in line] for line in taps]).T.contiguous()
    steps, weights = steps.to(like.device), torch.tensor([w for *_, w in taps[0]]).to(like.device)

    class Lines(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, padded: Tensor) -> Tensor:
            best, index = _shifted_max(padded, taps, reach, True)
            ctx.save_for_backward(index)
            return best

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            (index,) = ctx.saved_tensors
            if scatter:
                return _scattered(grad, index, steps, weights, reach)
            return _gathered(grad, index, taps, reach)

    def lines(x: Tensor) -> Tensor:
        if not x.requires_grad:
            return _shifted_max(_pad(x, reach), taps, reach, False)[0]
        energy: Tensor = Lines.apply(_pad(x, reach))  # type: ignore[no-untyped-call]
        return energy

    if eager:
        return LinePeer(functools.partial(_in_cache, lines))
    return LinePeer(lines, _shifted_blur)
