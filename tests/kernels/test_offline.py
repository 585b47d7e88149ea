"""The GPU kernels compile for Ampere and Hopper, with or without a GPU at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
pytest.importorskip("cupy")
pytestmark = pytest.mark.parametrize("architecture", [80, 90])


def compiled(backend, architecture):
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.offline", backend, str(architecture)],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    return [json.loads(line) for line in output.splitlines()]


def test_triton_compiles(architecture):
    assert {kernel["name"] for kernel in compiled("triton", architecture)} == {
        *("_pad_and_blur", "_filter", "_add_up", "_select"),
        *("_send", "_receive", "_unblur", "_follow"),
    }


def test_cuda_compiles_and_keeps_its_taps_in_registers(architecture):
    kernels = compiled("cuda", architecture)
    assert {kernel.get("JOB") for kernel in kernels} == {"strongest", "chosen", "enhanced", None}
    pcem = kernels[0]
    assert pcem["REACH"] == "15"
    assert pcem["stack"] == 0
    assert pcem["LDS"] / (int(pcem["PATCH_H"]) * int(pcem["PATCH_W"])) <= 140
