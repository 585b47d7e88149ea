"""Launches of the line kernels. A bank whose halo overflows shared memory goes to Triton's."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.cuda import runtime, shapes
from fastpalm.kernels.cuda.program import program
from fastpalm.kernels.cuda.tiling import Tiled, adjoint_program, filter_program
from fastpalm.kernels.planes import as_rows
from fastpalm.kernels.triton import filters as triton

_NO_IMAGE = (0,) * 5
_WIDEST_ROW = 2**29  # filter.cu steps from row to row in 32 bits
_remembered = functools.lru_cache(maxsize=1024)
_filter_program = functools.cache(filter_program)
_adjoint_program = functools.cache(adjoint_program)


class Plan(NamedTuple):
    launch: runtime.Launch
    blocks: int
    parts: int  # a plane
    sizes: tuple[int, ...]  # the kernel's last arguments


def _image(x: Tensor | None) -> tuple[int, ...]:
    return _NO_IMAGE if x is None else (x.data_ptr(), *x.stride())


def _interleaved(x: Tensor) -> bool:
    """Whether a block should take several channels, to use more of each sector that it touches."""
    return x.stride(1) == 1 and x.shape[1] >= 4


def _plan(tiled: Tiled, shape: torch.Size, device: torch.device) -> Plan:
    batch, channels, height, width = shape
    return Plan(
        runtime.load(tiled.program, device),
        tiled.blocks(batch * channels, height, width),
        tiled.tiles(height, width),
        (batch * channels, channels, height, width),
    )


@_remembered
def _filter_plan(
    job: str,
    bank: LineFilter,
    shape: torch.Size,
    interleaved: bool,
    dtypes: tuple[torch.dtype, torch.dtype],
    indexed: bool,
    finds_peak: bool,
    device: torch.device,
) -> Plan | None:
    processors, room = runtime.limits(device)
    size = (shape[0] * shape[1], shape[2], shape[3])
    in_order = indexed or job == "chosen"
    for candidate in shapes.filter_shapes(bank, size, interleaved, in_order, processors):
        tiled = _filter_program(
            bank,
            candidate,
            interleaved and candidate.planes > 1,
            room,
            JOB=job,
            In=dtypes[0],
            Out=dtypes[1],
            INDEXED=indexed,
            FINDS_PEAK=finds_peak,
        )
        if tiled:
            return _plan(tiled, shape, device)
    return None


@_remembered
def _adjoint_plan(
    bank: LineFilter,
    shape: torch.Size,
    interleaved: bool,
    dtypes: tuple[torch.dtype, torch.dtype],
    enhanced: bool,
    device: torch.device,
) -> Plan | None:
    processors, room = runtime.limits(device)
    size = (shape[0] * shape[1], shape[2], shape[3])
    for candidate in shapes.adjoint_shapes(bank, size, interleaved, processors):
        tiled = _adjoint_program(
            bank, candidate, room, In=dtypes[0], Out=dtypes[1], ENHANCED=enhanced
        )
        if tiled:
            return _plan(tiled, shape, device)
    return None


@_remembered
def _totals_plan(
    shape: torch.Size, interleaved: bool, dtype: torch.dtype, device: torch.device
) -> Plan:
    planes, pixels, together = shape[0] * shape[1], shape[2] * shape[3], 8 if interleaved else 1
    parts = min(math.ceil(pixels * together / 8192), 256)
    launch = runtime.load(program("totals.cu", threads=256, In=dtype, PLANES=together), device)
    return Plan(
        launch, math.ceil(planes / together) * parts, parts, (planes, shape[1], pixels, parts)
    )


@functools.cache
def _plane_sums(device: torch.device) -> runtime.Launch:
    return runtime.load(program("plane_sums.cu", threads=32), device)


def _room_for_totals(plan: Plan, x: Tensor) -> Tensor:
    return x.new_empty(2 * plan.sizes[0] * plan.parts, dtype=torch.float64)


def _totals(x: Tensor) -> tuple[Tensor, int]:
    """Return each plane's sum and largest magnitude, in so many parts."""
    x, (by_image, by_channel, by_pixel) = as_rows(x)
    plan = _totals_plan(x.shape, _interleaved(x), x.dtype, x.device)
    totals = _room_for_totals(plan, x)
    plan.launch(
        plan.blocks,
        (x.data_ptr(), by_image, by_channel, 0, by_pixel, totals.data_ptr(), *plan.sizes),
    )
    return totals, plan.parts


def _plan_for(
    job: str, x: Tensor, bank: LineFilter, out: Tensor, indexed: bool, finds_peak: bool = False
) -> Plan | None:
    if max(x.stride(2), out.stride(2)) >= _WIDEST_ROW:
        return None
    dtypes = (x.dtype, out.dtype)
    return _filter_plan(job, bank, x.shape, _interleaved(x), dtypes, indexed, finds_peak, x.device)


def _filter(
    plan: Plan, x: Tensor, out: Tensor, index: Tensor | None, extras: tuple[int, ...] = (0,) * 4
) -> None:
    plan.launch(plan.blocks, (*_image(x), *_image(out), *_image(index), *extras, *plan.sizes))


def filter_max(x: Tensor, bank: LineFilter, out: Tensor, index: Tensor | None) -> None:
    if plan := _plan_for("strongest", x, bank, out, index is not None):
        _filter(plan, x, out, index)
    else:
        triton.filter_max(x, bank, out, index)


def filter_max_and_peaks(x: Tensor, bank: LineFilter, out: Tensor) -> tuple[Tensor, int]:
    """Write the largest response, and return each plane's largest |x|, in so many parts."""
    if x.stride(2) >= _WIDEST_ROW:
        x = x.clone(memory_format=torch.contiguous_format)  # a single row is contiguous already
    plan = _plan_for("strongest", x, bank, out, indexed=False, finds_peak=True)
    assert plan, "every preset fits the shared memory of every GPU"
    peaks = _room_for_totals(plan, x)
    _filter(plan, x, out, None, (0, peaks.data_ptr(), 0, 0))
    return peaks, plan.parts


def filter_at(x: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    if plan := _plan_for("chosen", x, bank, out, indexed=False):
        _filter(plan, x, out, index)
    else:
        triton.filter_at(x, index, bank, out)


def enhance(
    x: Tensor, scale: Tensor, bank: LineFilter, dark: bool, out: Tensor, index: Tensor | None
) -> None:
    if plan := _plan_for("enhanced", x, bank, out, index is not None):
        totals, parts = _totals(x)
        _filter(plan, x, out, index, (scale.data_ptr(), totals.data_ptr(), parts, int(dark)))
    else:
        triton.enhance(x, scale, bank, dark, out, index)


def _adjoint(
    plan: Plan, grad: Tensor, index: Tensor, out: Tensor, extras: tuple[int, ...] = (0,) * 7
) -> None:
    totals, parts = _totals(grad)
    images = (*_image(grad), *_image(index), *_image(out))
    plan.launch(plan.blocks, (*images, *extras, totals.data_ptr(), parts, *plan.sizes))


def _adjoint_plan_for(grad: Tensor, bank: LineFilter, out: Tensor, enhanced: bool) -> Plan | None:
    dtypes = (grad.dtype, out.dtype)
    return _adjoint_plan(bank, out.shape, _interleaved(out), dtypes, enhanced, out.device)


def filter_adjoint(grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
    if plan := _adjoint_plan_for(grad, bank, out, enhanced=False):
        _adjoint(plan, grad, index, out)
    else:
        triton.filter_adjoint(grad, index, bank, out)


def enhance_backward(
    grad: Tensor,
    x: Tensor,
    scale: Tensor,
    index: Tensor,
    bank: LineFilter,
    grad_x: Tensor,
    grad_scale: Tensor,
) -> None:
    if plan := _adjoint_plan_for(grad, bank, grad_x, enhanced=True):
        by_tile = _room_for_totals(plan, x)
        _adjoint(plan, grad, index, grad_x, (*_image(x), scale.data_ptr(), by_tile.data_ptr()))
        _plane_sums(x.device)(
            plan.sizes[0], (by_tile.data_ptr(), grad_scale.data_ptr(), plan.parts)
        )
    else:
        triton.enhance_backward(grad, x, scale, index, bank, grad_x, grad_scale)
