"""The one rasterizer as a registered op: Bézier strokes of degree 1, 2 or 3."""

from typing import Any

from torch import Tensor

from fastpalm.ops.backends import kernels_for
from fastpalm.ops.registry import primitive


def _dense(*tensors: Tensor | None) -> Any:
    return (None if tensor is None else tensor.contiguous() for tensor in tensors)


def _fill(
    out: Tensor, control: Tensor, widths: Tensor, values: Tensor | None, *options: Any
) -> None:
    kernels = kernels_for(options[-1], control, drawing=True)
    if control.numel():
        control, widths, values = _dense(control, widths, values)
        kernels.draw(control, widths, values, out)
    else:
        out.zero_()


def _save(ctx: Any, args: Any, _out: Tensor) -> None:
    ctx.save_for_backward(*args[:3])
    ctx.backend = args[-1]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    control, widths, values = ctx.saved_tensors
    by_control, by_width, by_value = draw_backward(grad, control, widths, values, ctx.backend)
    return by_control, by_width, None if values is None else by_value


draw = primitive(
    "draw(Tensor control, Tensor widths, Tensor? values, SymInt height, SymInt width, str backend)"
    " -> Tensor",
    lambda control, _widths, _values, height, width, _backend: control.new_empty(
        (control.shape[0], 1, height, width)
    ),
    _fill,
    _save,
    _backward,
)


def _fill_backward(outputs: Any, grad: Tensor, *args: Any) -> None:
    control, widths, values, backend = args
    if control.numel():
        grad, control, widths, values = _dense(grad, control, widths, values)
        kernels_for(backend, control, drawing=True).draw_backward(
            grad, control, widths, values, *outputs
        )


draw_backward = primitive(
    "draw_backward(Tensor grad, Tensor control, Tensor widths, Tensor? values, str backend)"
    " -> (Tensor, Tensor, Tensor)",
    lambda _grad, control, widths, *_: tuple(
        like.new_empty(like.shape) for like in (control, widths, widths)
    ),
    _fill_backward,
)
