"""Launches of the top-k mask."""

import functools

import torch
from torch import Tensor

from fastpalm.kernels.bank import ROUND_OFF, LineFilter
from fastpalm.kernels.cuda import runtime
from fastpalm.kernels.cuda.filters import filter_max_and_peaks
from fastpalm.kernels.cuda.program import program
from fastpalm.kernels.planes import as_rows, parts_to_select

_PASSES, _BINS, _EVERY_STAGE = 3, 2048, -1


@functools.cache
def _select_kernel(
    dtypes: tuple[torch.dtype, torch.dtype], unit_stride: bool, large: bool, device: torch.device
) -> runtime.Launch:
    source = program(
        "select.cu",
        threads=1024 if large else 256,
        In=dtypes[0],
        Out=dtypes[1],
        UNIT_STRIDE=unit_stride,
        ROUND_OFF=f"{ROUND_OFF * torch.finfo(torch.float32).eps}f",
    )
    return runtime.load(source, device)


def _select(x: Tensor, keep: int, out: Tensor, threshold: Tensor, peaks: tuple[int, int]) -> None:
    (x, x_strides), (_, out_strides) = as_rows(x), as_rows(out)
    batch, channels, height, width = x.shape
    planes, pixels, device = batch * channels, height * width, x.device
    unit_stride = x_strides[2] == out_strides[2] == 1
    launch = _select_kernel((x.dtype, out.dtype), unit_stride, pixels > 16384, device)
    parts = parts_to_select(planes, pixels, runtime.limits(device).processors)
    first = (x.data_ptr(), *x_strides, out.data_ptr(), *out_strides, threshold.data_ptr(), *peaks)
    last = (parts, keep, channels, pixels)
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
