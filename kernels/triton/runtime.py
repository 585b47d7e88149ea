"""Launching Triton kernels, on a GPU or in the interpreter."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

INTERPRETED: bool = triton.knobs.runtime.interpret
# The interpreter pays for each program, and hardly for its size.
_ROWS, _COLUMNS = (64, 64) if INTERPRETED else (16, 32)


def obstacle(device: torch.device) -> str | None:
    if INTERPRETED and device.type in ("cpu", "cuda"):
        return None
    if device.type != "cuda":
        return "it needs a GPU, or TRITON_INTERPRET=1"
    try:
        triton.runtime.driver.active.get_current_target()  # builds its launcher, with a C compiler
    except Exception as error:  # Triton's errors share no base class
        return f"Triton cannot start: {error}"
    return None


def launch(kernel: Any, programs: int, first: Tensor, *args: Any, **constants: Any) -> None:
    """Run a kernel on its first tensor's device."""
    # The interpreter computes with NumPy, which warns of the infinities that a GPU takes in stride.
    with np.errstate(all="ignore") if INTERPRETED else torch.cuda.device(first.device):
        kernel[(programs,)](first, *args, **constants)


@functools.cache  # never dropped: a captured graph may still point at the table
def table(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return constants on a device."""
    # Made in another thread, to keep it out of the memory pool of a CUDA graph being warmed up.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(torch.tensor, values or (0,), dtype=dtype, device=device).result()


def blocks_a_plane(shape: torch.Size) -> int:
    return math.ceil(shape[2] / _ROWS) * math.ceil(shape[3] / _COLUMNS)


def launch_over(shape: torch.Size, kernel: Any, *args: Any, **constants: Any) -> None:
    """Run a kernel that takes its pixels from `block_of`, over a batch of this shape."""
    programs = shape[0] * shape[1] * blocks_a_plane(shape)
    launch(kernel, programs, *args, ROWS=_ROWS, COLUMNS=_COLUMNS, **constants)
