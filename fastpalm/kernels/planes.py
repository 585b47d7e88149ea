"""How both GPU backends spread whole-plane reductions over a device."""

import functools

import torch
from torch import Tensor

_PIXELS_FOR_ONE_BLOCK = 2**17  # up to here, more launches cost more than they save


def as_rows(x: Tensor) -> tuple[Tensor, tuple[int, int, int]]:
    """Return x, copied only if a plane is no evenly strided row, and that view's three strides."""
    by_image, by_channel, by_row, by_column = x.stride()
    _, _, height, width = x.shape
    if width == 1:
        return x, (by_image, by_channel, by_row)
    if height == 1 or by_row == width * by_column:
        return x, (by_image, by_channel, by_column)
    return as_rows(x.contiguous())


def parts_to_select(planes: int, pixels: int, processors: int) -> int:
    """Return how many blocks share the search for one plane's threshold."""
    if pixels <= _PIXELS_FOR_ONE_BLOCK:
        return 1
    return max(min(2 * processors // planes, 8 * pixels // _PIXELS_FOR_ONE_BLOCK), 1)


@functools.cache
def processors(device: torch.device) -> int:
    if device.type != "cuda":
        return 2  # so that small tests on a CPU take the paths meant for a full GPU too
    return int(torch.cuda.get_device_properties(device).multi_processor_count)
