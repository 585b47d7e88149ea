"""The GPU kernels compile for Ampere and Hopper, with or without a GPU at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastpalm.kernels.bank import line_filter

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
        *("_send", "_receive", "_unblur", "_follow", "_on_paper"),
    }


def test_cuda_compiles_and_keeps_its_taps_in_registers(architecture):
    from fastpalm.kernels.cuda.schedule import walk_lines
    from fastpalm.kernels.cuda.shapes import filter_shapes

    kernels = compiled("cuda", architecture)
    assert {kernel.get("JOB") for kernel in kernels} == {"strongest", "chosen", "enhanced", None}
    pcem = kernels[0]
    assert pcem["REACH"] == "15"
    assert pcem["stack"] == 0
    # The listing has a mirrored pair of directions once, so count the walk itself.
    bank, patch = line_filter(31, 12, 1, "replicate", "gaussian", "mean"), (4, 4)
    shape = next(s for s in filter_shapes(bank, (64, 256, 256), False, False, 132) if s.planes == 1)
    once, twice = (part.count("TAP") for part in walk_lines(bank, patch, shape.registers, True))
    assert shape.patch == patch == (int(pcem["PATCH_H"]), int(pcem["PATCH_W"]))
    assert (pcem["LDS"] + twice) / 16 <= 140
    assert pcem["LDS"] >= once + twice
