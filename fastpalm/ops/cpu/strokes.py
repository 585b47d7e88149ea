"""The rasterizer on CPUs."""

import torch
from torch import Tensor

from fastpalm.kernels.flattening import MOST_PIECES, TOLERANCE
from fastpalm.ops.cpu.loader import core


def _batch(control: Tensor, widths: Tensor, values: Tensor | None) -> tuple[float, ...]:
    addresses = control.data_ptr(), widths.data_ptr(), 0 if values is None else values.data_ptr()
    images, strokes, points, _ = control.shape
    return *addresses, images, strokes, points, TOLERANCE, MOST_PIECES


def draw(control: Tensor, widths: Tensor, values: Tensor | None, out: Tensor) -> None:
    _, _, height, width = out.shape
    batch = _batch(control, widths, values)
    core().draw(*batch, out.data_ptr(), height, width, torch.get_num_threads())


def draw_backward(
    grad: Tensor,
    control: Tensor,
    widths: Tensor,
    values: Tensor | None,
    grad_control: Tensor,
    grad_widths: Tensor,
    grad_values: Tensor,
) -> None:
    _, _, height, width = grad.shape
    batch = _batch(control, widths, values)
    results = (result.data_ptr() for result in (grad_control, grad_widths, grad_values))
    core().draw_backward(*batch, grad.data_ptr(), height, width, *results, torch.get_num_threads())
