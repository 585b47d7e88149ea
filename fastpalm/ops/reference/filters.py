"""Line filters as sums of shifted slices, one direction at a time."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.kernels.bank import LineFilter
from fastpalm.ops.outputs import sum_dtype
from fastpalm.ops.reference.padding import fold, pad

Line = Sequence[tuple[int, int]]


def widened(x: Tensor) -> Tensor:
    """Return x in the dtype of the sums."""
    return x.float() / 255 if x.dtype == torch.uint8 else x.to(sum_dtype(x))


def _line_sum(padded: Tensor, line: Line, weights: Sequence[float], rim: tuple[int, int]) -> Tensor:
    """Filter along one symmetric line. The result is smaller by `rim` on each side."""

    def shifted(dy: int, dx: int) -> Tensor:
        return padded[..., rim[0] + dy : dy - rim[0] or None, rim[1] + dx : dx - rim[1] or None]

    total = weights[0] * shifted(0, 0)
    for weight, (dy, dx) in zip(weights[1:], line, strict=True):
        total = total + weight * (shifted(dy, dx) + shifted(-dy, -dx))
    return total


def _blur_inside(padded: Tensor, bank: LineFilter) -> Tensor:
    steps = range(1, bank.blur_reach + 1)
    down = _line_sum(padded, [(t, 0) for t in steps], bank.blur, (bank.blur_reach, 0))
    return _line_sum(down, [(0, t) for t in steps], bank.blur, (0, bank.blur_reach))


def to_onnx() -> bool:
    """ONNX has no kernels of ours, so its exporter traces this module."""
    tracing = torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    return tracing and torch.onnx.is_in_onnx_export()


def _convolved(padded: Tensor, bank: LineFilter) -> Iterator[Tensor]:
    kernels = torch.from_numpy(bank.dense()).to(padded)[:, None]
    stack = F.conv2d(padded.flatten(0, 1)[:, None], kernels, dilation=bank.dilation)
    shape = (*padded.shape[:2], *stack.shape[2:])
    return (stack[:, direction].reshape(shape) for direction in range(len(bank.offsets)))


def _responses(x: Tensor, bank: LineFilter) -> Iterator[Tensor]:
    if bank.blur:
        x = _blur_inside(pad(x, bank.blur_reach, bank.padding), bank) - x
    padded = pad(x, bank.reach, bank.padding)
    if to_onnx():  # hundreds of slices would take minutes to export
        return _convolved(padded, bank)
    return (_line_sum(padded, line, bank.weights, (bank.reach,) * 2) for line in bank.offsets)


def _nan_unless_finite(x: Tensor) -> Tensor:
    # Not x * 0, which ONNX optimizers take for 0.
    return torch.where(x.abs() < torch.inf, 0.0, torch.nan)


def strongest_line(x: Tensor, bank: LineFilter) -> tuple[Tensor, Tensor]:
    x = widened(x)
    responses = _responses(x, bank)
    best = next(responses)
    index = torch.zeros_like(best, dtype=torch.int32)
    for direction, response in enumerate(responses, start=1):
        better = response > best
        best, index = torch.where(better, response, best), torch.where(better, direction, index)
    return best + _nan_unless_finite(x), index.to(torch.uint8)


def _plane_mean(x: Tensor) -> Tensor:
    # In float64, so that the order of the sum, which follows the layout, does not show.
    wide = x if x.device.type == "mps" else x.double()
    return wide.mean((2, 3), keepdim=True).to(x.dtype)


def enhanced(x: Tensor, scale: Tensor, bank: LineFilter, dark: bool) -> tuple[Tensor, Tensor]:
    x, sign = widened(x), -1 if dark else 1
    energy, index = strongest_line(sign * x, bank)
    return x + scale[:, None, None] * (sign * energy - _plane_mean(x)), index


def _adjoint(grad: Tensor, index: Tensor, bank: LineFilter) -> Tensor:
    padded = grad.new_zeros(())
    for direction, line in enumerate(bank.offsets):
        share = F.pad(torch.where(index == direction, grad, 0), (2 * bank.reach,) * 4)
        padded = padded + _line_sum(share, line, bank.weights, (bank.reach,) * 2)
    out = fold(padded, bank.reach, bank.padding)
    if bank.blur:
        blurred = _blur_inside(F.pad(out, (2 * bank.blur_reach,) * 4), bank)
        out = fold(blurred, bank.blur_reach, bank.padding) - out
    return out + _nan_unless_finite(grad)


def store(results: tuple[Tensor, ...], *outputs: Tensor | None) -> None:
    for output, result in zip(outputs, results, strict=True):
        if output is not None:
            output.copy_(result)


def filter_max(x: Tensor, bank: LineFilter, out: Tensor, index: Tensor | None) -> None:
    store(strongest_line(x, bank), out, index)


def filter_at(x: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    x = widened(x)
    chosen = torch.zeros_like(x)
    for direction, response in enumerate(_responses(x, bank)):
        chosen = torch.where(index == direction, response, chosen)
    out.copy_(chosen + _nan_unless_finite(x))


def filter_adjoint(grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    out.copy_(_adjoint(widened(grad), index, bank))


def enhance(
    x: Tensor, scale: Tensor, bank: LineFilter, dark: bool, out: Tensor, index: Tensor | None
) -> None:
    store(enhanced(x, scale, bank, dark), out, index)


def enhance_backward(
    grad: Tensor,
    x: Tensor,
    scale: Tensor,
    index: Tensor,
    bank: LineFilter,
    grad_x: Tensor,
    grad_scale: Tensor,
) -> None:
    grad = widened(grad)
    lines = _adjoint(grad, index, bank) - _plane_mean(grad)
    grad_x.copy_(grad + scale[:, None, None] * lines)
    grad_scale.copy_(_plane_mean(lines * x)[..., 0, 0] * (x.shape[2] * x.shape[3]))
