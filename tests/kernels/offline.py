"""Compiles every GPU kernel for a named GPU on a machine with none, and prints what each uses.

Run as a script, since Triton either interprets or compiles for the life of a process.
"""

import json
import re
import subprocess
import sys
import tempfile
from unittest import mock

import torch
import triton
from cupy_backends.cuda.libs import nvrtc
from triton.backends.compiler import GPUTarget

from fastpalm import ops
from fastpalm.kernels import cuda
from fastpalm.kernels.triton.paper import on_paper
from fastpalm.ops import backends

SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}
ADDED_BY_CUPY = ("-default-device", "-ftz=true")


def usage(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", file.name]
        listing = subprocess.check_output(command, text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", listing).groups())
    opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?([A-Z0-9]+)", listing)
    counts = {name: opcodes.count(name) for name in ("LDS", "LDG", "FFMA", "FADD")}
    return {"registers": registers, "stack": stack, "instructions": len(opcodes), **counts}


def cuda_usage(program, architecture):
    handle = nvrtc.createProgram(program.source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(handle, ["--std=c++17", *ADDED_BY_CUPY, f"-arch=sm_{architecture}"])
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(handle)) from error
    constants = dict(re.findall(r"#define (JOB|REACH|PATCH_[HW]|INDEXED) (\w+)", program.source))
    cubin = nvrtc.getCUBIN(handle) + b"\0"  # CuPy drops the last byte, as if it ended a string
    return {**constants, "shared": program.shared_bytes, **usage(cubin)}


def call_every_kernel(backend):
    def both_ways(op, x, *others):
        out = op(x.requires_grad_(), *others, backend=backend)
        return torch.autograd.grad(
            out, x, torch.empty_like(out).requires_grad_(), create_graph=op is ops.line_energy
        )

    images = torch.empty(64, 1, 256, 256)
    features = torch.empty(8, 64, 64, 64, dtype=torch.bfloat16).to(
        memory_format=torch.channels_last
    )
    ops.pcem(images, backend=backend)
    both_ways(ops.crease_energy, images)
    both_ways(ops.lfeb, features, torch.ones(64))
    both_ways(ops.line_energy, torch.empty(1, 1, 9, 9, dtype=torch.float16))[0].sum().backward()
    if backend == "triton":
        on_paper(images, torch.ones(64, dtype=torch.bool), torch.ones(3))
        both_ways(ops.rasterize_bezier, torch.empty(2, 3, 4, 2), torch.ones(2, 3), 32)
        both_ways(
            ops.rasterize_segments, torch.empty(2, 3, 2, 2), torch.ones(2, 3), 32, torch.ones(2, 3)
        )


def compile_cuda(architecture):
    found = {}

    def load(program, _device):
        if program not in found:
            found[program] = cuda_usage(program, architecture)
        return lambda *_: None

    limits = cuda.runtime.Limits(132, SHARED_BYTES[architecture] - 4096)
    with mock.patch.multiple(cuda.runtime, load=load, limits=lambda _: limits):
        call_every_kernel("cuda")
    return list(found.values())


def compile_triton(architecture):
    found = {}
    driver = mock.Mock(**{"get_current_target.return_value": GPUTarget("cuda", architecture, 32)})
    triton.runtime.driver.set_active(driver)

    def indexed(kernel, grid):
        def compile_only(*args, **constants):
            compiled = kernel.warmup(*args, grid=grid, **constants)
            found[compiled.hash] = {"name": compiled.name, **usage(compiled.asm["cubin"])}

        return compile_only

    with (
        mock.patch.object(triton.JITFunction, "__getitem__", indexed),
        mock.patch("torch.cuda.device"),
    ):
        call_every_kernel("triton")
    return list(found.values())


if __name__ == "__main__":
    backend, architecture = sys.argv[1], int(sys.argv[2])
    with mock.patch.object(backends, "obstacle", return_value=None):
        for kernel in {"cuda": compile_cuda, "triton": compile_triton}[backend](architecture):
            print(json.dumps(kernel))
