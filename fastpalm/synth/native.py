"""Finds an inner loop in the C++ core, or says once why its slow reference runs."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from fastpalm.ops.cpu.loader import core


@functools.cache
def _find(name: str) -> Any:
    try:
        return getattr(core(), name)
    except ImportError as error:
        warnings.warn(f"fastpalm runs its slow reference of {name}: {error}", stacklevel=2)
        return None


def run_natively(name: str, reference: Callable[..., Any], *arrays: Any) -> Any:
    """Run the core's function of this name on torch's threads, or else its twin in NumPy."""
    native = _find(name)
    return native(*arrays, torch.get_num_threads()) if native else reference(*arrays)
