"""Checks of arguments and settings. Errors name the bad value."""

import numbers
from typing import get_args

import torch
from torch import Tensor

from fastpalm.ops.backends import Backend

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
FLOATS_OR_BYTES = (*FLOATS, torch.uint8)
BACKENDS: tuple[str, ...] = get_args(Backend)
# Kernels count a plane's pixels, padding included, in 32 bits. A batch has no such limit.
MOST_PLANE_PIXELS = 2**30
LONGEST_SIDE = 2**20


def check_tensor(name: str, x: Tensor, dtypes: tuple[torch.dtype, ...] = FLOATS) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(x).__name__}")
    if x.dtype not in dtypes:
        raise TypeError(f"{name} must be one of {', '.join(map(str, dtypes))}, got {x.dtype}")


def check_beside(name: str, x: Tensor, shape: tuple[int, ...], main: Tensor) -> None:
    """Check a floating-point argument whose shape and device follow from the main one."""
    check_tensor(name, x)
    if x.shape != shape:
        raise ValueError(f"{name} must have shape {tuple(shape)}, got {tuple(x.shape)}")
    if x.device != main.device:
        raise ValueError(f"{name} must be on {main.device}, got {x.device}")


def check_plane(height: int, width: int) -> None:
    if torch.compiler.is_exporting():
        return  # a comparison would put a bound on a size that the user declared dynamic
    if not (0 < height <= LONGEST_SIDE and 0 < width <= LONGEST_SIDE) or (
        height * width > MOST_PLANE_PIXELS
    ):
        raise ValueError(
            f"an image must have 1 to {LONGEST_SIDE:,} pixels a side and at most "
            f"{MOST_PLANE_PIXELS:,} in all, got {height}x{width}"
        )


def check_image(x: Tensor, dtypes: tuple[torch.dtype, ...] = FLOATS) -> None:
    check_tensor("x", x, dtypes)
    shape = x.shape
    if len(shape) != 4:
        raise ValueError(f"x must have shape (N, C, H, W), got {tuple(shape)}")
    check_plane(shape[2], shape[3])


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, got {value!r}")


def checked_count(name: str, value: int, most: int) -> int:
    """Return a whole number from 1 to `most` as a Python int."""
    whole = isinstance(value, (int, numbers.Integral)) and not isinstance(value, bool)
    if not whole or not 1 <= value <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}, got {value!r}")
    return int(value)


def checked_fraction(fraction: float) -> float:
    if not isinstance(fraction, (float, numbers.Real)) or not 0 < fraction <= 1:
        raise ValueError(f"fraction must be above 0 and at most 1, got {fraction!r}")
    return float(fraction)
