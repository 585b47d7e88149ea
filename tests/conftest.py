"""Fixtures that run one test on every backend, and settings shared by all tests."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

GPU = torch.cuda.is_available()
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Target(NamedTuple):
    backend: str
    device: str

    @property
    def emulated(self):
        """Whether a GPU kernel's source runs on the CPU, which is slow."""
        return self.backend in ("triton", "cuda") and self.device == "cpu"


TARGETS = [Target("reference", "cpu"), Target("cpu", "cpu")]
TARGETS += [Target(backend, "cuda" if GPU else "cpu") for backend in ("triton", "cuda")]


@pytest.fixture(params=TARGETS, ids=lambda target: f"{target.backend}-on-{target.device}")
def target(request):
    """A backend and its device. With no GPU, Triton is interpreted and CUDA runs on a host shim."""
    target = request.param
    if target.backend in ("triton", "cuda"):
        pytest.importorskip("triton")
    if target == ("cuda", "cuda"):
        pytest.importorskip("cupy")
    if target == ("cuda", "cpu"):
        request.getfixturevalue("cuda_on_host")
    if target == ("triton", "cpu"):
        request.getfixturevalue("interpreter_rounds_to_nearest")
    return target


@pytest.fixture
def interpreter_rounds_to_nearest(monkeypatch):
    """Triton's interpreter truncates to bfloat16, where a GPU rounds."""
    import triton.language as tl
    from triton.runtime import interpreter

    convert = interpreter._convert_float

    def rounding(data, source, result, mode):
        if (source, result) == (tl.float32, tl.bfloat16):
            return torch.tensor(data).bfloat16().view(torch.uint16).numpy()
        return convert(data, source, result, mode)

    monkeypatch.setattr(interpreter, "_convert_float", rounding)


@pytest.fixture
def cuda_on_host(monkeypatch, tmp_path_factory):
    from tests.kernels import host_shim

    yield from host_shim.installed(monkeypatch, tmp_path_factory.getbasetemp())


@pytest.fixture(params=["cpu", "cuda"] if GPU else ["cpu"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    """The folder of real palms and golden outputs, which is no part of the project."""
    folder = Path(os.environ.get("FASTPALM_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"needs the reference data in {folder}")
    return folder
