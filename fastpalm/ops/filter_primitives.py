"""The line filters as registered ops. Each is linear for a given index, so each is the derivative
of another, and derivatives of every order follow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastpalm.kernels.bank import line_filter
from fastpalm.ops.backends import kernels_for
from fastpalm.ops.outputs import image_like, sum_dtype
from fastpalm.ops.registry import primitive

# Every op ends in these arguments: those of `line_filter`, then the backend.
OPTIONS = (
    "int kernel_size, int directions, int dilation, str padding, str profile, str blur, str backend"
)


def _image_and_index(x: Tensor, indexed: bool) -> tuple[Tensor, Tensor | None]:
    return image_like(x), image_like(x, torch.uint8) if indexed else None


def _fill_max(outputs: Any, x: Tensor, _indexed: bool, *options: Any) -> None:
    kernels = kernels_for(options[-1], x)
    if x.numel():
        kernels.filter_max(x, line_filter(*options[:-1]), *outputs)


def _save_max(ctx: Any, args: Any, outputs: Any) -> None:
    x, indexed, *ctx.options = args
    # A program exported without gradients has no index, yet may be trained later.
    ctx.save_for_backward(*((None, outputs[1]) if indexed else (x, None)))


def _max_backward(ctx: Any, grad: Tensor, _grad_index: None) -> tuple[Tensor]:
    x, index = ctx.saved_tensors
    if index is None:
        _, index = filter_max(x.detach(), True, *ctx.options)
    return (filter_adjoint(grad, index, *ctx.options),)


filter_max = primitive(
    f"filter_max(Tensor x, bool indexed, {OPTIONS}) -> (Tensor, Tensor)",
    lambda x, indexed, *_: _image_and_index(x, indexed),
    _fill_max,
    _save_max,
    _max_backward,
)


def _linear_primitive(name: str, transpose: Callable[[], Any]) -> Any:
    def fill(out: Tensor, x: Tensor, index: Tensor, *options: Any) -> None:
        if x.numel():
            getattr(kernels_for(options[-1], x), name)(x, index, line_filter(*options[:-1]), out)

    def save(ctx: Any, args: Any, _out: Tensor) -> None:
        _x, index, *ctx.options = args
        ctx.save_for_backward(index)

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (transpose()(grad, *ctx.saved_tensors, *ctx.options),)

    return primitive(
        f"{name}(Tensor x, Tensor index, {OPTIONS}) -> Tensor",
        lambda x, index, *_: image_like(index, x.dtype),
        fill,
        save,
        backward,
    )


filter_at: Any = _linear_primitive("filter_at", transpose=lambda: filter_adjoint)
filter_adjoint: Any = _linear_primitive("filter_adjoint", transpose=lambda: filter_at)


def _gains(scale: Tensor, x: Tensor) -> Tensor:
    """Return `scale` as kernels read it. A traced model repeats none of the public checks."""
    if scale.dtype != sum_dtype(x) or scale.shape[0] != x.shape[1]:
        scale = scale.to(sum_dtype(x)).expand(x.shape[1])
    return scale.contiguous()


def _fill_enhance(
    outputs: Any, x: Tensor, scale: Tensor, dark: bool, _indexed: bool, *options: Any
) -> None:
    kernels = kernels_for(options[-1], x)
    if x.numel():
        kernels.enhance(x, _gains(scale, x), line_filter(*options[:-1]), dark, *outputs)


def _save_enhance(ctx: Any, args: Any, outputs: Any) -> None:
    x, scale, ctx.dark, indexed, *ctx.options = args
    ctx.save_for_backward(x, scale, outputs[1] if indexed else None)


def _enhance_backward(ctx: Any, grad: Tensor, _grad_index: None) -> tuple[Tensor, Tensor]:
    x, scale, index = ctx.saved_tensors
    if index is None:
        _, index = enhance(x.detach(), scale.detach(), ctx.dark, True, *ctx.options)
    if torch.is_grad_enabled():  # a second derivative is wanted: the same, in differentiable steps
        wide = grad.to(sum_dtype(grad))
        lines = filter_adjoint(wide, index, *ctx.options) - wide.mean((2, 3), keepdim=True)
        grad_x, by_plane = wide + scale[:, None, None] * lines, (lines * x).sum((2, 3))
    else:
        grad_x, by_plane = enhance_backward(grad, x, scale, index, *ctx.options)
    return grad_x, by_plane.sum(0)


enhance = primitive(
    f"enhance(Tensor x, Tensor scale, bool dark, bool indexed, {OPTIONS}) -> (Tensor, Tensor)",
    lambda x, _scale, _dark, indexed, *_: _image_and_index(x, indexed),
    _fill_enhance,
    _save_enhance,
    _enhance_backward,
)


def _fill_enhance_backward(
    outputs: Any, grad: Tensor, x: Tensor, scale: Tensor, index: Tensor, *options: Any
) -> None:
    if x.numel():
        kernels_for(options[-1], x).enhance_backward(
            grad, x, _gains(scale, x), index, line_filter(*options[:-1]), *outputs
        )


enhance_backward = primitive(
    f"enhance_backward(Tensor grad, Tensor x, Tensor scale, Tensor index, {OPTIONS})"
    " -> (Tensor, Tensor)",
    lambda _grad, x, *_: (image_like(x), x.new_empty(x.shape[:2], dtype=sum_dtype(x))),
    _fill_enhance_backward,
)
