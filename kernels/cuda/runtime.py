"""Compiles programs through CuPy, and launches them on torch's memory and current stream."""

import array
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fastpalm.kernels.cuda.program import Program, program
from fastpalm.kernels.planes import processors

# launch(blocks, arguments): addresses and numbers alike are Python ints, passed in 64 bits.
Launch = Callable[[int, tuple[int, ...]], None]

_END, _BUFFER, _BUFFER_SIZE = 0, 1, 2  # CU_LAUNCH_PARAM_*


class Limits(NamedTuple):
    processors: int
    shared_bytes: int  # that one block may ask for


@functools.cache
def limits(device: torch.device) -> Limits:
    properties: Any = torch.cuda.get_device_properties(device)
    static = 4096  # the kernels' own __shared__ variables
    return Limits(processors(device), properties.shared_memory_per_block_optin - static)


@functools.cache  # never dropped: a captured graph may still point at the kernel
def load(program: Program, device: torch.device) -> Launch:
    """Compile a program, or find it in CuPy's disk cache, which is written atomically."""
    import cupy

    index, set_device = device.index, cupy.cuda.runtime.setDevice
    with torch.cuda.device(index):
        set_device(index)
        kernel = cupy.RawKernel(program.source, "kernel", options=("--std=c++17",))
        kernel.max_dynamic_shared_size_bytes = program.shared_bytes
        function = kernel.kernel
    block = (program.threads, 1, 1, program.shared_bytes)

    def launch(blocks: int, arguments: tuple[int, ...]) -> None:
        if torch._C._cuda_getDevice() != index:
            with torch.cuda.device(index):
                return launch(blocks, arguments)
        set_device(index)  # a new thread, such as autograd's, has no context until then
        # cuLaunchKernel's `extra` list, then what it points at. Calling the RawKernel instead,
        # which boxes each argument, takes over twice as long.
        extra = array.array(
            "q", (_BUFFER, 0, _BUFFER_SIZE, 0, _END, 8 * len(arguments), *arguments)
        )
        address = extra.buffer_info()[0]
        extra[1], extra[3] = address + 6 * 8, address + 5 * 8
        stream = torch._C._cuda_getCurrentRawStream(index)
        cupy.cuda.driver.launchKernel(function.ptr, blocks, 1, 1, *block, stream, 0, address)

    return launch


def obstacle(device: torch.device) -> str | None:
    if device.type != "cuda" or torch.version.hip:
        return "it needs an NVIDIA GPU"
    if device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    try:
        load(program("plane_sums.cu", threads=32), device)
    except ImportError:
        raise
    except Exception as error:  # CuPy's errors share no base class
        return f"CuPy cannot compile for this GPU: {error}"
    return None
