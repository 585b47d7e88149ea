"""Walks all unordered pairs of a set in tiles, so that no score matrix is ever whole."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from fastpalm.data.workers import Progress

Scorer = Callable[[Tensor, Tensor], Tensor]  # (A, ...), (B, ...) -> (A, B), symmetric, in [-1, 1]

# Scores are counted in ticks of 1 / ONE. That is finer than float32, and coarse enough that
# float64's round-off, which depends on a pair's place in a matrix product, breaks no tie.
ONE = 2**30
GENUINE, ACROSS, NO_PAIR = 1, 2, 4  # a pair's kind is a sum of the first two

_CPU_SIDE, _GPU_SIDE = 1024, 4096
_SLACK = 1e-3  # for a scorer's own round-off


class Tile(NamedTuple):
    rows: slice
    columns: slice
    ticks: Tensor  # (rows, columns) int32
    kinds: Tensor  # the same, or one number where all are alike


def to_ticks(scores: Tensor) -> Tensor:
    low, high = (bound.item() for bound in scores.aminmax())
    if not -1 - _SLACK <= low <= high <= 1 + _SLACK:
        raise ValueError(f"scores must lie in [-1, 1], got {low} to {high}")
    return scores.double().mul(ONE).round_().int().clamp_(-ONE, ONE)


def tile_side(device: torch.device) -> int:
    return _CPU_SIDE if device.type == "cpu" else _GPU_SIDE


def bands(count: int, side: int) -> list[slice]:
    return [slice(start, start + side) for start in range(0, count, side)]


class Pairs:
    """Each walk scores them anew. Rows and columns count the set in the order of its labels."""

    def __init__(
        self,
        templates: Tensor,
        score: Scorer,
        labels: Tensor,
        captures: Tensor | None,
        progress: Progress | None,
    ) -> None:
        self.templates, self.score, self.progress = templates, score, progress
        self.labels, self.order = labels.sort(stable=True)  # most tiles then hold impostors alone
        self.captures = None if captures is None else captures[self.order]
        # A user's scorer gets copies, which it may change. Our own bytes need none.
        self.in_place = templates.dtype == torch.int8 and self.labels.equal(labels)
        self.bands = bands(len(labels), tile_side(templates.device))
        self.done = 0

    def __iter__(self) -> Iterator[Tile]:
        total = self.done + len(self.bands) * (len(self.bands) + 1) // 2
        for rows, columns in itertools.combinations_with_replacement(self.bands, 2):
            ticks = to_ticks(self.score(self._band(rows), self._band(columns)))
            self.done += 1
            if self.progress is not None:
                self.progress(self.done, total)
            yield Tile(rows, columns, ticks, self._kinds(rows, columns))

    def _band(self, band: slice) -> Tensor:
        return self.templates[band if self.in_place else self.order[band]]

    def _kinds(self, rows: slice, columns: slice) -> Tensor:
        kinds = torch.zeros((), dtype=torch.int32, device=self.labels.device)
        if self.captures is not None:
            kinds = (self.captures[rows, None] != self.captures[columns]).int().mul_(ACROSS)
        if self.labels[rows][-1] >= self.labels[columns][0]:
            kinds = kinds + (self.labels[rows, None] == self.labels[columns])
        if rows == columns:
            kinds.masked_fill_(torch.ones_like(kinds, dtype=torch.bool).tril_(), NO_PAIR)
        return kinds
