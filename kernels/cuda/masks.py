"""Launches of the top-k mask."""

import functools

import torch
from torch import Tensor

from fastpalm.kernels.bank import FLOAT32_ROUND_OFF, LineFilter
from fastpalm.kernels.cuda import runtime
from fastpalm.kernels.cuda.filters import filter_max_and_peaks
from fastpalm.kernels.cuda.program import program
from fastpalm.kernels.planes import as_rows, parts_to_select

_PASSES, _BINS, _EVERY_STAGE = 3, 2048, -1


@functools.lru_cache(maxsize=1024)
def _select_plan(
    shape: torch.Size,
    dtypes: tuple[torch.dtype, torch.dtype],
    unit_stride: bool,
    device: torch.device,
) -> tuple[runtime.Launch, int, int, int]:
    """Return the launch, and the planes, the pixels of each, and the blocks that share each."""
    planes, pixels = shape[0] * shape[1], shape[2] * shape[3]
    processors, room = runtime.limits(device)
    parts = parts_to_select(planes, pixels, processors)
    threads = 256 if pixels <= 2**12 else 512 if pixels <= 2**14 else 1024
    most_held = (room // 4 - _BINS) // 2**14 * 2**14
    held = 0 if parts > 1 else {256: 2**12, 512: min(2**14, most_held), 1024: most_held}[threads]
    source = program(
        "select.cu",
        threads=threads,
        shared_bytes=4 * held,
        In=dtypes[0],
        Out=dtypes[1],
        HELD=held,
        UNIT_STRIDE=unit_stride,
        ROUND_OFF=f"{FLOAT32_ROUND_OFF}f",
    )
    return runtime.load(source, device), planes, pixels, parts


def _select(x: Tensor, keep: int, out: Tensor, threshold: Tensor, peaks: tuple[int, int]) -> None:
    x, x_strides = as_rows(x)
    out_strides, shape = x_strides if out is x else as_rows(out)[1], x.shape
    unit_stride = x_strides[2] == out_strides[2] == 1
    launch, planes, pixels, parts = _select_plan(shape, (x.dtype, out.dtype), unit_stride, x.device)
    first = (x.data_ptr(), *x_strides, out.data_ptr(), *out_strides, threshold.data_ptr(), *peaks)
    last = (parts, keep, shape[1], pixels)
    if parts == 1:
        launch(planes, (*first, 0, _EVERY_STAGE, *last))
        return
    histograms = x.new_zeros((planes, _PASSES, _BINS), dtype=torch.int32)
    for stage in range(_PASSES + 1):
        launch(planes * parts, (*first, histograms.data_ptr(), stage, *last))


def binarize(x: Tensor, keep: int, out: Tensor, threshold: Tensor) -> None:
    _select(x, keep, out, threshold, (0, 0))


def pcem(x: Tensor, bank: LineFilter, keep: int, out: Tensor, threshold: Tensor) -> None:
    in_place = out.dtype == torch.float32 and out.is_contiguous()
    energy = out if in_place else x.new_empty(x.shape, dtype=torch.float32)
    peaks, tiles = filter_max_and_peaks(x, bank, energy)
    _select(energy, keep, out, threshold, (peaks.data_ptr(), tiles))
