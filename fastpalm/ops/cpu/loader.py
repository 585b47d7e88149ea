"""Loads the C++ core, and chooses its instruction set."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch

from fastpalm.ops.cpu.digest import source_digest

_CSRC = Path(__file__).parents[3] / "csrc"  # there in a checkout alone
_CURE = "with g++ or clang++ installed, run `pip install .` in the checkout"


@functools.cache
def core() -> ModuleType:
    """Return the extension, or raise ImportError with the cause and its cure."""
    try:
        module = importlib.import_module("fastpalm._core")
    except ModuleNotFoundError as error:
        raise ImportError(f"the C++ core is not built: {_CURE}") from error
    except ImportError as error:
        raise ImportError(f"the C++ core does not load ({error}): {_CURE}") from error
    if (_CSRC / "digest.cpp").exists() and module.source_digest() != source_digest(_CSRC):
        raise ImportError(f"{module.__file__} was built from other sources than {_CSRC}: {_CURE}")
    return module


def obstacle(device: torch.device) -> str | None:
    if device.type != "cpu":
        return "the C++ core takes CPU tensors only"
    try:
        core()
    except ImportError as error:
        return str(error)
    return None


def instruction_set() -> str:
    """Return the one in use: "avx512", "avx2" or "baseline" (SSE2 on x86, NEON on Arm)."""
    return str(core().instruction_set())


def instruction_sets() -> tuple[str, ...]:
    """Return those that this CPU can run, the fastest last."""
    return tuple(core().instruction_sets())


@contextlib.contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Force an instruction set on the whole process meanwhile, for tests and benchmarks."""
    before = instruction_set()
    core().use_instruction_set(name)
    try:
        yield
    finally:
        core().use_instruction_set(before)
