"""Noise that depends on (seed, name, id, sample, step) alone, and is the same on every device."""

import math

import numpy as np
import torch
from torch import Tensor

from fastpalm.synth.arrays import Array, Device, library, on_host, upload
from fastpalm.synth.pairs import Integers, checked_integers, host_pairs
from fastpalm.synth.randomness import LEVELS, NORMAL, identity_keys, levels, sample_keys, words


class Noise:
    """Each draw is (len(ids), *shape), on the device. With no `samples`, an id's rows are equal.

    It has no state: two draws are independent if they differ in `name` or `step`, and only then.
    """

    def __init__(
        self,
        seed: int,
        name: str,
        ids: Integers,
        samples: Integers | None = None,
        device: Device = "cpu",
    ) -> None:
        if samples is None:
            keys = identity_keys(seed, f"{name} by identity", on_host(checked_integers("ids", ids)))
        else:
            identities, numbers = host_pairs(ids, samples)
            keys = sample_keys(identity_keys(seed, name, identities), numbers)
        self.device = torch.device(device)
        self._keys = keys if self.device.type == "cpu" else upload(keys, self.device)

    def _levels(self, shape: tuple[int, ...], step: int) -> Array:
        steps = library(self._keys).full_like(self._keys, step)
        keys, count = sample_keys(self._keys, steps), math.prod(shape)
        if isinstance(keys, np.ndarray):  # which has unsigned numbers, and so needs no second pass
            return words(keys, -(-count // 4)).view(np.uint16)[:, :count]
        return levels(keys, count)

    def _shaped(self, draws: Array, shape: tuple[int, ...]) -> Tensor:
        return torch.as_tensor(draws).reshape(len(draws), *shape)

    def normal(self, *shape: int, step: int = 0) -> Tensor:
        """Draw float32 from N(0, 1), in 65,536 equally likely values."""
        return self._shaped(NORMAL[self._levels(shape, step)], shape)

    def uniform(self, *shape: int, step: int = 0) -> Tensor:
        """Draw float32 strictly between 0 and 1."""
        return self._shaped(self._levels(shape, step), shape).float().add_(0.5).div_(LEVELS)

    def chance(self, probability: float, *shape: int, step: int = 0) -> Tensor:
        """Draw booleans."""
        return self._shaped(self._levels(shape, step) < round(probability * LEVELS), shape)
