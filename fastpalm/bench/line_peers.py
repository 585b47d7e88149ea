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
Function = Callable[..., Tensor]
Taps = list[list[tuple[int, int, float]]]  # [direction][tap] = (dy, dx, weight)

BLUR = 11
_CACHED_PIXELS = 2**16  # a CPU is fastest on about this many at a time


def taps_of(bank: LineFilter) -> Taps:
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
    kernels[:, :: bank.dilation, :: bank.dilation] = torch.from_numpy(bank.dense())
    return kernels


def pad(x: Tensor, reach: int) -> Tensor:
    return F.pad(x, (reach,) * 4, mode="replicate")


def stored(x: Tensor) -> Tensor:
    """Make Inductor store x, which it would otherwise compute again for every tap."""
    return x.as_strided(x.shape, x.stride())


def _largest(responses: Tensor) -> Tensor:
    if responses.requires_grad:
        return responses.max(1, keepdim=True).values
    return responses.amax(1, keepdim=True)


def in_cache(work: Filter, x: Tensor) -> Tensor:
    if x.device.type != "cpu":
        return work(x)
    at_once = max(torch.get_num_threads() * _CACHED_PIXELS // x[0].numel(), 1)
    return torch.cat([work(part) for part in torch.split(x, at_once)])


def _planes(x: Tensor) -> Tensor:
    return x.reshape(-1, 1, *x.shape[2:])


def _pooled_blur(x: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(pad(x, BLUR // 2), (BLUR, 1), 1), (1, BLUR), 1)


def _opencv_planes(work: Callable[[Any], Any], x: Tensor) -> Tensor:
    planes = _planes(x).contiguous().numpy()[:, 0]
    return torch.from_numpy(np.stack([work(plane) for plane in planes])).view(x.shape)


def _fastest_blur(x: Tensor) -> Tensor:
    if x.device.type != "cpu":
        return _pooled_blur(x)
    if x.requires_grad:
        summed: Tensor = _BoxSum.apply(pad(x, BLUR // 2))
        return summed / BLUR**2
    box = functools.partial(cv2.blur, ksize=(BLUR, BLUR), borderType=cv2.BORDER_REPLICATE)
    return _opencv_planes(box, x)


class _BoxSum(torch.autograd.Function):
    """Sums over windows that lie inside x. Its transpose is itself, over zeros all round."""

    @staticmethod
    def forward(_ctx: Any, x: Tensor) -> Tensor:
        return box_sum(x)

    @staticmethod
    def backward(_ctx: Any, grad: Tensor) -> Tensor:
        return box_sum(F.pad(grad, (BLUR - 1,) * 4))


def box_sum(x: Tensor) -> Tensor:
    for dim in (2, 3):
        x, size = stored(x), x.shape[dim] - BLUR + 1
        total = x.narrow(dim, 0, size) + x.narrow(dim, 1, size)
        for start in range(2, BLUR):
            total += x.narrow(dim, start, size)
        x = total
    return stored(x)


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

    def function(self, op: str, built: Callable[[Function], Function] = lambda f: f) -> Function:
        """Return an op by name. `built` may compile it, though not pcem's selection."""
        function = built(getattr(self, "crease_energy" if op == "pcem" else op))
        return (lambda x: self.top_tenth(function(x))) if op == "pcem" else function


def conv2d(op: str, bank: LineFilter, like: Tensor) -> Function:
    """The way of the papers' authors: dense kernels, a maximum and a sort."""
    kernels = torch.from_numpy(bank.dense()).float()[:, None].to(like.device, like.dtype)

    def lines(x: Tensor) -> Tensor:
        padded = pad(_planes(x), bank.reach)
        return _largest(F.conv2d(padded, kernels, dilation=bank.dilation)).view(x.shape)

    peer = LinePeer(lines, _pooled_blur, lambda flat, keep: flat.sort().values[:, -keep], False)
    return peer.function(op)


def fft(op: str, bank: LineFilter, like: Tensor) -> Function:
    rim = 2 * bank.reach
    height, width = like.shape[2:]
    size = [2 * cv2.getOptimalDFTSize((side + rim + 1) // 2) for side in (height, width)]
    spectra = torch.fft.rfft2(_dense_bank(bank).to(like.device), size, norm="forward")

    def some_planes(x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(pad(x, bank.reach), size)
        responses = torch.fft.irfft2(spectrum * spectra, size, norm="forward")
        return _largest(responses)[..., rim : rim + height, rim : rim + width]

    return LinePeer(lambda x: in_cache(some_planes, _planes(x)).reshape(x.shape)).function(op)


def opencv(op: str, bank: LineFilter, _like: Tensor) -> Function:
    # Cropped to its line, a kernel is often small enough for filter2D's path that skips zeros.
    kernels = []
    for kernel in _dense_bank(bank).numpy():
        left, top, width, height = cv2.boundingRect((kernel != 0).astype(np.uint8))
        kernels.append(kernel[top : top + height, left : left + width].copy())

    def one_plane(plane: Any) -> Any:
        responses = (cv2.filter2D(plane, -1, k, borderType=cv2.BORDER_REPLICATE) for k in kernels)
        return functools.reduce(lambda best, other: cv2.max(best, other, best), responses)

    return LinePeer(functools.partial(_opencv_planes, one_plane)).function(op)
