"""Patterns as a torch dataset."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from fastpalm.ops.checks import checked_count


class PatternDataset(Dataset[tuple[Tensor, int]]):
    """(image, id) for `samples` samples of each of `ids` identities, drawn when asked for.

    `patterns` is `crease_patterns` or `vein_patterns`, and `options` are its keywords. Item i is
    sample i % samples of identity i // samples. A DataLoader's batch is drawn in one call.
    """

    def __init__(
        self, patterns: Callable[..., Tensor], ids: int, samples: int, **options: Any
    ) -> None:
        self.patterns, self.options = patterns, options
        self.ids = checked_count("ids", ids, 2**40)
        self.samples = checked_count("samples", samples, 2**20)
        patterns([], [], **options)  # a bad option fails here, not later in a worker

    def __len__(self) -> int:
        return self.ids * self.samples

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, int]]:
        ids, samples = [], []
        for index in map(operator.index, indices):
            if not -len(self) <= index < len(self):
                raise IndexError(f"index {index} is out of range for {len(self):,} patterns")
            identity, sample = divmod(index % len(self), self.samples)
            ids.append(identity)
            samples.append(sample)
        return list(zip(self.patterns(ids, samples, **self.options), ids, strict=True))
