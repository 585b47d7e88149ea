"""Top-fraction masks as registered ops, and their surrogate gradient."""

import functools
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from fastpalm.kernels.bank import line_filter
from fastpalm.ops.backends import kernels_for
from fastpalm.ops.filter_primitives import OPTIONS, filter_adjoint, filter_max
from fastpalm.ops.outputs import image_like, sum_dtype
from fastpalm.ops.reference.masks import round_off
from fastpalm.ops.registry import primitive

SURROGATE_WIDTH = 1 / 32  # of the plane's range


@functools.lru_cache(maxsize=64)
def _as_written(fraction: float) -> Fraction:
    """Undo binary rounding: 0.07 * 100 is 7.000000000000001, and must keep 7 pixels, not 8."""
    simple = Fraction(fraction).limit_denominator(10**4)
    if abs(simple - fraction) <= 2**-23 * fraction:  # it may have passed through float32
        return simple
    # An ONNX graph multiplies the numerator by the pixels, in 64 bits.
    return max(Fraction(fraction).limit_denominator(2**32), Fraction(1, 2**32))


def pixels_to_keep(x: Tensor, fraction: float) -> int:
    share, (_, _, height, width) = _as_written(fraction), x.shape
    return (height * width * share.numerator + share.denominator - 1) // share.denominator


def _mask_and_threshold(x: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return image_like(x), x.new_empty(x.shape[:2], dtype=sum_dtype(x))


def _save(ctx: Any, args: Any, outputs: Any) -> None:
    x, _fraction, *ctx.options = args
    ctx.mark_non_differentiable(outputs[1])
    ctx.save_for_backward(x, outputs[1])


def _surrogate_slope(x: Tensor, threshold: Tensor, flat_below: Tensor | float) -> Tensor:
    """Return the slope of sigmoid((x - threshold) / width), or 0 on a flat plane."""
    spread = x.detach().amax((2, 3), keepdim=True) - x.detach().amin((2, 3), keepdim=True)
    too_small_to_invert = spread < torch.finfo(x.dtype).tiny / SURROGATE_WIDTH
    flat = too_small_to_invert | (spread <= flat_below)
    steepness = torch.where(flat, 0, 1 / (SURROGATE_WIDTH * spread))
    # Not torch.sigmoid, whose last bit on a CPU depends on where in the batch a value lies.
    decay = torch.exp((x - threshold[..., None, None]).abs() * -steepness)
    return decay / (1 + decay).square() * steepness


def _fill_binarize(outputs: Any, x: Tensor, fraction: float, backend: str) -> None:
    kernels = kernels_for(backend, x)
    if x.numel():
        kernels.binarize(x, pixels_to_keep(x, fraction), *outputs)


def _binarize_backward(ctx: Any, grad: Tensor, _grad_threshold: None) -> tuple[Tensor]:
    x, threshold = ctx.saved_tensors
    return (_surrogate_slope(x.to(threshold.dtype), threshold, 0) * grad,)


binarize = primitive(
    "binarize(Tensor x, float fraction, str backend) -> (Tensor, Tensor)",
    _mask_and_threshold,
    _fill_binarize,
    _save,
    _binarize_backward,
)


def _fill_pcem(outputs: Any, x: Tensor, fraction: float, *options: Any) -> None:
    kernels = kernels_for(options[-1], x)
    if x.numel():
        kernels.pcem(x, line_filter(*options[:-1]), pixels_to_keep(x, fraction), *outputs)


def _pcem_backward(ctx: Any, grad: Tensor, _grad_threshold: None) -> tuple[Tensor]:
    x, threshold = ctx.saved_tensors
    x = x.to(threshold.dtype)
    energy, index = filter_max(x, True, *ctx.options)  # recomputed, to save five bytes a pixel
    slope = _surrogate_slope(energy, threshold, 2 * round_off(x.detach()))
    return (filter_adjoint(slope * grad, index, *ctx.options),)


pcem = primitive(
    f"pcem(Tensor x, float fraction, {OPTIONS}) -> (Tensor, Tensor)",
    _mask_and_threshold,
    _fill_pcem,
    _save,
    _pcem_backward,
)
