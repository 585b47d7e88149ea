"""Which backend runs an op, and why not a faster one."""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Iterator
from typing import Literal, cast

import torch
from torch import Tensor

from fastpalm.kernels.interface import Kernels

Backend = Literal["auto", "reference", "cpu", "triton", "cuda"]

# Each has the functions of `Kernels`, and `obstacle(device)`, which says why it cannot run there.
_PACKAGES = {
    "cuda": "fastpalm.kernels.cuda",
    "triton": "fastpalm.kernels.triton",
    "cpu": "fastpalm.ops.cpu",
    "reference": "fastpalm.ops.reference",
}
_FASTEST_FIRST = {"cpu": ("cpu",), "cuda": ("cuda", "triton")}
_EXTRAS = {"cupy": ': pip install ".[cuda13]" in the checkout, or ".[cuda12]" for CUDA 12'}
_STANDS_FOR: dict[str, str] = {}


@functools.cache
def obstacle(backend: str, device: torch.device) -> str | None:
    """Return why a backend cannot run on a device, or None where it can."""
    try:
        package = importlib.import_module(_PACKAGES[backend])
    except ImportError as error:
        return f"{error}{_EXTRAS.get(error.name or '', '')}"
    return cast("str | None", package.obstacle(device))


def faster_backends(device: torch.device, drawing: bool = False) -> tuple[str, ...]:
    """Return the backends that `auto` tries on a device before the reference, in order."""
    names = _FASTEST_FIRST.get(device.type, ())
    return tuple(name for name in names if not (drawing and name == "cuda"))  # it draws by Triton


def auto_backend(device: torch.device, drawing: bool = False) -> str:
    """Return the backend that `auto` takes for the line ops or the rasterizers, but in float64."""
    usable = (name for name in faster_backends(device, drawing) if obstacle(name, device) is None)
    return next(usable, "reference")


@functools.cache
def _warn_of_reference(device: torch.device) -> None:
    if faster := faster_backends(device):
        cause = obstacle(faster[-1], device)
        warnings.warn(f"fastpalm runs its slow reference on {device}: {cause}", stacklevel=2)


@functools.cache
def _choose(backend: str, device: torch.device, double: bool, drawing: bool) -> Kernels:
    if backend == "auto":
        backend = "reference" if double else auto_backend(device, drawing)
        if backend == "reference" and not double:
            _warn_of_reference(device)
    elif cause := obstacle(backend, device):
        raise RuntimeError(f"backend {backend!r} cannot run on {device}: {cause}")
    elif double and backend != "reference":
        raise TypeError(f"backend {backend!r} does not take float64: use 'auto' or 'reference'")
    return cast(Kernels, importlib.import_module(_PACKAGES[backend]))


def kernels_for(backend: str, x: Tensor, drawing: bool = False) -> Kernels:
    """Return the inner loops for a tensor. A backend asked for by name runs or raises."""
    backend = backend if drawing else _STANDS_FOR.get(backend, backend)
    return _choose(backend, x.device, x.dtype == torch.float64, drawing)


def core_is_chosen(x: Tensor) -> bool:
    """Whether `auto` takes the C++ core, for an op that plain torch does elsewhere."""
    return not _STANDS_FOR and obstacle("cpu", x.device) is None


@contextlib.contextmanager
def reference_ops() -> Iterator[None]:
    """Make the line ops' `auto` the reference in all threads, to time a model without our kernels.

    Drawing stays fast: the reference rasterizer takes seconds a step, which no one would bear.
    """
    _STANDS_FOR["auto"] = "reference"
    try:
        yield
    finally:
        _STANDS_FOR.clear()
