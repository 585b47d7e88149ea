"""The line ops on CPUs. Tensors reach the core as addresses, shapes and strides."""

import functools
from typing import Any

import torch
from torch import Tensor, get_num_threads

from fastpalm.kernels.bank import FLOAT32_ROUND_OFF, LineFilter
from fastpalm.ops.cpu.loader import core

# As numbered by the enums of csrc/lines.h and csrc/bank.h.
_PIXELS = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2, torch.uint8: 3}
_DIRECTIONS = {torch.uint8: 4}
_PADDINGS = ("replicate", "zeros", "reflect", "symmetric")


@functools.cache
def _bank(bank: LineFilter) -> Any:
    return core().Bank(bank.offsets, bank.weights, bank.blur, _PADDINGS.index(bank.padding))


def _image(x: Tensor, dtypes: dict[torch.dtype, int] = _PIXELS) -> tuple[Any, ...]:
    return x.data_ptr(), dtypes[x.dtype], x.shape, x.stride()


def _index(index: Tensor | None) -> tuple[Any, ...] | None:
    return None if index is None else _image(index, _DIRECTIONS)


def filter_max(x: Tensor, bank: LineFilter, out: Tensor, index: Tensor | None) -> None:
    core().filter_max(_image(x), _bank(bank), _image(out), _index(index), get_num_threads())


def filter_at(x: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    core().filter_at(_image(x), _index(index), _bank(bank), _image(out), get_num_threads())


def filter_adjoint(grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    core().filter_adjoint(_image(grad), _index(index), _bank(bank), _image(out), get_num_threads())


def enhance(
    x: Tensor, scale: Tensor, bank: LineFilter, dark: bool, out: Tensor, index: Tensor | None
) -> None:
    inputs = _image(x), scale.data_ptr(), _bank(bank), dark
    core().enhance(*inputs, _image(out), _index(index), get_num_threads())


def enhance_backward(
    grad: Tensor,
    x: Tensor,
    scale: Tensor,
    index: Tensor,
    bank: LineFilter,
    grad_x: Tensor,
    grad_scale: Tensor,
) -> None:
    inputs = _image(grad), _image(x), scale.data_ptr(), _index(index), _bank(bank)
    core().enhance_backward(*inputs, _image(grad_x), grad_scale.data_ptr(), get_num_threads())


def binarize(x: Tensor, keep: int, out: Tensor, threshold: Tensor) -> None:
    core().binarize(_image(x), keep, _image(out), threshold.data_ptr(), get_num_threads())


def pcem(x: Tensor, bank: LineFilter, keep: int, out: Tensor, threshold: Tensor) -> None:
    inputs = _image(x), _bank(bank), keep, FLOAT32_ROUND_OFF
    core().pcem(*inputs, _image(out), threshold.data_ptr(), get_num_threads())
