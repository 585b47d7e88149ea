"""Compiles programs through CuPy, and launches them on torch's memory and current stream."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fastpalm.kernels.cuda.program import Program, program

# launch(blocks, arguments): addresses and numbers alike are Python ints, passed in 64 bits.
Launch = Callable[[int, tuple[int, ...]], None]


class Limits(NamedTuple):
    processors: int
    shared_bytes: int  # that one block may ask for


@functools.cache
def limits(device: torch.device) -> Limits:
    properties = torch.cuda.get_device_properties(device)
    static = 4096  # the kernels' own __shared__ variables
    return Limits(
        properties.multi_processor_count, properties.shared_memory_per_block_optin - static
    )


@functools.lru_cache(maxsize=256)
def _cupy_stream(index: int, _handle: int) -> Any:
    import cupy

    return cupy.cuda.Stream.from_external(torch.cuda.current_stream(index))


@functools.cache  # never dropped: a captured graph may still point at the kernel
def load(program: Program, device: torch.device) -> Launch:
    """Compile a program, or find it in CuPy's disk cache, whose files appear whole or not at all."""
    import cupy

    index, threads, shared_bytes = device.index, (program.threads,), program.shared_bytes
    set_device = cupy.cuda.runtime.setDevice
    with torch.cuda.device(index):
        set_device(index)
        kernel = cupy.RawKernel(program.source, "kernel", options=("--std=c++17",))
        kernel.max_dynamic_shared_size_bytes = shared_bytes

    def launch(blocks: int, arguments: tuple[int, ...]) -> None:
        if torch._C._cuda_getDevice() != index:
            with torch.cuda.device(index):
                return launch(blocks, arguments)
        set_device(index)  # a new thread, such as autograd's, has no context until then
        stream = _cupy_stream(index, torch._C._cuda_getCurrentRawStream(index))
        kernel((blocks,), threads, arguments, shared_mem=shared_bytes, stream=stream)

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
