"""Lets one piece of sampling code run on NumPy arrays and on a GPU's tensors.

On the host NumPy does it, since its calls cost less than torch's. Sampling keeps to arithmetic that
IEEE 754 rounds one way, and looks everything else up in tables, so that neither the library nor a
number's place in the batch changes a bit of it.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Array = Any  # np.ndarray or Tensor
Numbers = NDArray[np.int64]  # on the host
Device = torch.device | str


def library(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else torch


def cast(array: Array, dtype: str) -> Array:
    return array.astype(dtype) if isinstance(array, np.ndarray) else array.to(getattr(torch, dtype))


def on_host(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def upload(array: Array, device: torch.device) -> Tensor:
    """Return a tensor on the device, without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
    if tensor.device == device:
        return tensor
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Table:
    """Constants, copied once to each device that needs them."""

    def __init__(self, values: ArrayLike, dtype: str = "float32") -> None:
        self.host = np.ascontiguousarray(values, dtype)
        self._copies: dict[torch.device, Tensor] = {}

    def beside(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            return self.host
        if array.device not in self._copies:
            # A copy that waits, since any stream may use it next.
            self._copies[array.device] = torch.from_numpy(self.host).to(array.device)
        return self._copies[array.device]

    def __getitem__(self, index: Array) -> Array:
        if isinstance(index, np.ndarray):
            return self.host.take(index, 0)
        return self.beside(index)[index]
