"""Counter-based randomness: a number depends on (seed, stream, id, sample) and its place alone."""

import functools
import hashlib
import math
import operator

import numpy as np
import torch

from fastpalm.synth.arrays import Array, Table, cast, library
from fastpalm.synth.native import native

LEVELS = 2**16  # of a draw: a 256th of a pixel across a 256 canvas
_QUANTILES = (np.arange(LEVELS) + 0.5) / LEVELS
NORMAL = Table(torch.special.ndtri(torch.from_numpy(_QUANTILES)).numpy())
CIRCLE = Table(np.stack([wave(2 * np.pi * _QUANTILES) for wave in (np.cos, np.sin)], 1))

# SplitMix64 (Steele, Lea and Flood, 2014), in signed integers since torch lacks unsigned ones.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, None))


def _mix_reference(state: Array) -> Array:
    for shift, factor in _ROUNDS:
        high = state >> shift
        high &= (1 << 64 - shift) - 1
        state ^= high
        if factor:
            state *= factor
    return state


def _mix(state: Array) -> Array:
    mix = native("mix", _mix_reference) if isinstance(state, np.ndarray) else _mix_reference
    return mix(state)


@functools.cache
def _counters(count: int) -> Table:
    return Table(np.arange(1, count + 1, dtype=np.int64) * _GAMMA, "int64")


def stream_salt(seed: int, stream: str) -> int:
    """Return 64 bits. Streams of different names or seeds have nothing in common."""
    try:
        text = f"{stream} {operator.index(seed):d}"
    except TypeError:
        raise TypeError(f"seed must be a whole number, got {seed!r}") from None
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def salted_keys(salt: int, ids: Array) -> Array:
    return _mix(ids * _GAMMA + salt)


def identity_keys(seed: int, stream: str, ids: Array) -> Array:
    return salted_keys(stream_salt(seed, stream), ids)


def sample_keys(identities: Array, samples: Array) -> Array:
    # Inverted, or sample n's key would be its identity's nth word.
    return _mix(samples * _GAMMA + ~identities)


def words(keys: Array, count: int) -> Array:
    """Return each key's first `count` words, (keys, count) int64. They can serve as keys."""
    return _mix(keys[:, None] + _counters(count).beside(keys))


def levels(keys: Array, count: int) -> Array:
    """Return each key's first `count` draws, (keys, count) int32 from 0 to LEVELS - 1."""
    whole = words(keys, -(-count // 4))
    flat = cast(whole.reshape(-1).view(library(keys).int16), "int32") & (LEVELS - 1)
    return flat.reshape(len(keys), 4 * whole.shape[1])[:, :count]


def unit_vectors(turns: Array) -> Array:
    """Return (..., 2), the cosine and sine of angles in whole turns, to 0.003 degrees."""
    return CIRCLE[cast(library(turns).floor(turns * LEVELS), "int32") & (LEVELS - 1)]


class Draws:
    """Hands out `count` numbers a key, in order. Each result is (keys, *shape)."""

    def __init__(self, keys: Array, count: int) -> None:
        self._levels, self._used = levels(keys, count), 0
        self._fractions = (cast(self._levels, "float32") + 0.5) * (1 / LEVELS)

    def _take(self, draws: Array, shape: tuple[int, ...]) -> Array:
        start, self._used = self._used, self._used + math.prod(shape)
        return draws[:, start : self._used].reshape((len(draws), *shape))

    def uniform(self, low: float | Array, high: float | Array, *shape: int) -> Array:
        return self._take(self._fractions, shape) * (high - low) + low

    def within(self, ranges: Table, *repeats: int) -> Array:
        """Draw uniformly from each (low, high) along the table's last axis."""
        bounds = ranges.beside(self._levels)
        return self.uniform(bounds[..., 0], bounds[..., 1], *repeats, *bounds.shape[:-1])

    def normal(self, *shape: int) -> Array:
        return NORMAL[self._take(self._levels, shape)]

    def direction(self, *shape: int) -> Array:
        """Draw unit vectors, along a further axis of (x, y)."""
        return CIRCLE[self._take(self._levels, shape)]

    def below(self, limit: int, *shape: int) -> Array:
        return self._take(self._levels, shape) * limit >> 16

    def integer(self, least: int, most: int, *shape: int) -> Array:
        return least + self.below(most - least + 1, *shape)

    def chance(self, probability: float, *shape: int) -> Array:
        return self._take(self._levels, shape) < round(probability * LEVELS)
