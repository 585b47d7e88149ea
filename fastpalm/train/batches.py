"""Shuffles and mixes sources. A batch depends on (seed, step, rank) alone, so nothing is saved."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastpalm.models.images import luma
from fastpalm.synth.arrays import Numbers, upload
from fastpalm.synth.randomness import identity_keys, stream_salt
from fastpalm.train.processes import Team
from fastpalm.train.sources import SetSource, Source

_MOST_AN_EPOCH = 2 * 10**8


@dataclass(frozen=True)
class DataFacts:
    identities: int
    channels: int
    sources: int
    images: int  # an epoch


class Batch(NamedTuple):
    images: Tensor  # (B, C, side, side) float32 in [0, 1]
    labels: Tensor  # the rest are (B,) int64, and count through all sources in turn
    sources: Tensor
    indices: Tensor


def _starts(counts: Sequence[int]) -> Numbers:
    return np.array([0, *itertools.accumulate(counts)], np.int64)


def _turns(sources: Sequence[Source], shares: Sequence[float]) -> list[int]:
    """Return how many images each source gives an epoch, which is as long as all together."""
    lengths = [source.length for source in sources]
    if sum(lengths) > _MOST_AN_EPOCH:
        raise ValueError(f"an epoch takes at most {_MOST_AN_EPOCH:,} images, got {sum(lengths):,}")
    if not shares:
        if all(isinstance(source, SetSource) for source in sources):
            return lengths
        shares = [1] * len(sources)
    if len(shares) != len(sources) or not all(0 < share < math.inf for share in shares):
        raise ValueError(f"--shares needs a number above 0 for each of {len(sources)} sources")
    return [max(round(sum(lengths) * share / sum(shares)), 1) for share in shares]


class TrainingData:
    def __init__(
        self,
        sources: Sequence[Source],
        team: Team,
        *,
        batch: int,
        seed: int = 0,
        shares: Sequence[float] = (),
        colour: bool = True,
    ) -> None:
        self.sources, self.team, self.device, self.seed = sources, team, team.device, seed
        self.share = -(-batch // team.size)
        self._turns = _starts(_turns(sources, shares))
        self._images = _starts([source.length for source in sources])
        self._labels = _starts([source.identities for source in sources])
        channels = max(source.channels for source in sources) if colour else 1
        self.facts = DataFacts(int(self._labels[-1]), channels, len(sources), int(self._turns[-1]))
        self._order = functools.lru_cache(4)(self._shuffled)

    def _shuffled(self, epoch: int, part: int) -> NDArray[np.int32]:
        key = stream_salt(self.seed, f"order {epoch} {part}") % 2**64
        order = np.arange(self.facts.images, dtype=np.int32)
        np.random.default_rng(key).shuffle(order)
        return order

    def numbers(self, step: int) -> Numbers:
        """Return a number for each image of the batch, that no other step or process gets."""
        return (step * self.team.size + self.team.rank) * self.share + np.arange(self.share)

    def _fitted(self, images: Tensor) -> Tensor:
        if images.shape[1] > self.facts.channels:
            return luma(images)
        return images.expand(-1, self.facts.channels, -1, -1)

    def _gathered(self, owners: Numbers, indices: Numbers, laps: Numbers) -> Batch:
        """`owners` are sorted, and `indices` count within each."""
        images, labels = [], []
        for owner in np.unique(owners):
            own = owners == owner
            fetched, own_labels = self.sources[owner].fetch(indices[own], laps[own])
            images.append(self._fitted(fetched))
            labels.append(own_labels + self._labels[owner])
        numbers = np.stack([np.concatenate(labels), owners, indices + self._images[owners]])
        joined = torch.cat(images) if images[1:] else images[0].contiguous()
        return Batch(joined, *upload(numbers, self.device))

    def _chosen(self, numbers: Numbers, part: int) -> tuple[Numbers, Numbers, Numbers]:
        """Return the owners, indices and laps of the images that come at these turns."""
        epochs, places = np.divmod(numbers, self.facts.images)
        for epoch in np.unique(epochs).tolist():
            places[epochs == epoch] = self._order(epoch, part)[places[epochs == epoch]]
        owners = np.searchsorted(self._turns, places, "right") - 1
        # A source whose turns are not its length goes on in the next epoch where it stopped.
        taken = epochs * np.diff(self._turns)[owners] + places - self._turns[owners]
        laps, indices = np.divmod(taken, np.diff(self._images)[owners])
        by_owner = np.argsort(owners, kind="stable")
        return owners[by_owner], indices[by_owner], laps[by_owner]

    def batch(self, step: int, part: int = 0) -> Batch:
        """Return this process's images of a step. Each `part` has an order of its own."""
        return self._gathered(*self._chosen(self.numbers(step), part))

    def pairs(self, step: int) -> Batch:
        """Return a batch, rounded up to whole pairs: rows 2i and 2i + 1 are of one identity."""
        count = -(-self.share // 2)
        numbers = (step * self.team.size + self.team.rank) * count + np.arange(count)
        owners, indices, laps = (np.repeat(x, 2) for x in self._chosen(numbers, 0))
        draws = identity_keys(self.seed, "mates", np.repeat(numbers, 2))
        for owner in np.unique(owners):
            own = np.flatnonzero(owners == owner)[1::2]
            indices[own] = self.sources[owner].mates(indices[own], draws[own])
        return self._gathered(owners, indices, laps)

    def in_order(self, count: int) -> Iterator[Batch]:
        """Yield every image once, `count` at a time. A stream gives its first lap."""
        total = int(self._images[-1])
        for start in range(0, total, count):
            indices = np.arange(start, min(start + count, total))
            owners = np.searchsorted(self._images, indices, "right") - 1
            yield self._gathered(owners, indices - self._images[owners], np.zeros_like(indices))
