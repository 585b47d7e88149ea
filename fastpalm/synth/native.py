"""Finds an inner loop in the C++ core, or says once why its slow twin in NumPy runs."""

import functools
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import TypeVar

from fastpalm.ops.cpu.loader import core

_Result = TypeVar("_Result")


@functools.cache
def _core() -> ModuleType | None:
    try:
        return core()
    except ImportError as error:
        warnings.warn(f"fastpalm samples patterns with its slow reference: {error}", stacklevel=2)
        return None


def native(name: str, reference: Callable[..., _Result]) -> Callable[..., _Result]:
    return getattr(_core(), name) if _core() else reference
