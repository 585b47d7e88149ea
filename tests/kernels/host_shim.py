"""Stands in for CuPy and a GPU: builds each CUDA program for the host, and runs it there."""

import ctypes
import functools
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastpalm.ops import backends

HEADER = Path(__file__).with_suffix(".h")


@functools.cache
def _load(folder, program, _device):
    library = folder / f"{hashlib.sha256(program.source.encode()).hexdigest()}.so"
    # Fortified longjmp refuses to change stacks.
    command = [
        "g++",
        "-std=c++17",
        "-U_FORTIFY_SOURCE",
        "-w",
        "-shared",
        "-fPIC",
        "-fno-gnu-unique",
    ]
    source = f"{program.source}\nEXPORT_LAUNCH"
    subprocess.run(
        [*command, "-include", HEADER, "-o", library, "-x", "c++", "-"],
        input=source,
        text=True,
        check=True,
    )
    entry = ctypes.CDLL(library).launch

    def launch(blocks, arguments):
        packed = (ctypes.c_longlong * len(arguments))(*arguments)
        entry(
            blocks, ctypes.c_size_t(program.shared_bytes), packed, ctypes.c_size_t(len(arguments))
        )

    return launch


def _forget_choices():
    backends.obstacle.cache_clear()
    backends._choose.cache_clear()


def installed(monkeypatch, folder):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the host shim needs Linux and g++")
    from fastpalm.kernels import cuda

    monkeypatch.setattr(cuda, "obstacle", lambda _device: None)
    monkeypatch.setattr(cuda.runtime, "load", functools.partial(_load, folder))
    # Few processors, so that small inputs take the shapes meant for a full GPU too.
    monkeypatch.setattr(cuda.runtime, "limits", lambda _device: cuda.runtime.Limits(2, 160_000))
    _forget_choices()
    yield
    _forget_choices()
