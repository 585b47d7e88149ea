"""The CUDA launcher against the installed CuPy and torch, whose inner calls it uses."""

import ctypes
import re
from unittest import mock

import pytest
import torch

pytest.importorskip("triton")
cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="needs torch's CUDA build")


def words(address, count):
    return list((ctypes.c_int64 * count).from_address(address))


def test_a_launch_reaches_the_driver_as_cuda_h_describes(monkeypatch):
    from fastpalm.kernels.cuda import runtime
    from fastpalm.kernels.cuda.program import Program

    names, seen = re.findall(r"(\w+)[,)]", cupy.cuda.driver.launchKernel.__doc__), {}

    def launch_kernel(*args):
        seen.update(zip(names, args, strict=True))
        buffer_tag, buffer, size_tag, size, end = words(seen.pop("extra"), 5)
        assert (buffer_tag, size_tag, end) == (1, 2, 0)  # CU_LAUNCH_PARAM_*
        seen["arguments"] = words(buffer, words(size, 1)[0] // 8)

    kernel = mock.Mock(spec_set=cupy.RawKernel)
    kernel.kernel = mock.Mock(spec_set=cupy.cuda.function.Function, ptr=77)
    monkeypatch.setattr(cupy, "RawKernel", lambda *_, **__: kernel)
    monkeypatch.setattr(cupy.cuda.driver, "launchKernel", launch_kernel)
    monkeypatch.setattr(cupy.cuda.runtime, "setDevice", lambda _: None)
    monkeypatch.setattr(torch.cuda, "device", mock.MagicMock())
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 3)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: 900 + index)

    launch = runtime.load.__wrapped__(Program("", 64, 4096), torch.device("cuda", 3))
    launch(5, (2**47, -1, 0))
    assert kernel.max_dynamic_shared_size_bytes == 4096
    assert seen == {
        "f": 77,
        **{"grid_dim_x": 5, "grid_dim_y": 1, "grid_dim_z": 1},
        **{"block_dim_x": 64, "block_dim_y": 1, "block_dim_z": 1},
        "shared_mem_bytes": 4096,
        "stream": 903,
        "kernel_params": 0,
        "arguments": [2**47, -1, 0],
    }
