"""The ids and samples that a caller asks for, checked."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastpalm.synth.arrays import Array, Numbers, cast, on_host

Integers = Sequence[int] | NDArray[np.integer] | Tensor


def checked_integers(name: str, values: Integers) -> Array:
    """Return a sequence of whole numbers as int64: in NumPy, unless it is on a GPU already."""
    array: Array
    if isinstance(values, Tensor):
        array = values.detach()
        whole = not (array.is_floating_point() or array.is_complex() or array.dtype == torch.bool)
        array = array.numpy() if whole and array.device.type == "cpu" else array
    else:
        array = np.asarray(values)
        whole = array.dtype.kind in "iu"
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat sequence, got shape {tuple(array.shape)}")
    if not whole and len(array):
        raise TypeError(f"{name} must be whole numbers that fit 64 bits, got {array.dtype}")
    return cast(array, "int64")


def checked_pairs(ids: Integers, samples: Integers) -> tuple[Array, Array]:
    pair = checked_integers("ids", ids), checked_integers("samples", samples)
    if len(pair[0]) != len(pair[1]):
        raise ValueError(f"ids and samples must be equally long, got {len(ids)} and {len(samples)}")
    return pair


def host_pairs(ids: Integers, samples: Integers) -> tuple[Numbers, Numbers]:
    identities, numbers = checked_pairs(ids, samples)
    return on_host(identities), on_host(numbers)
