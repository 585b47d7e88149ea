"""Counts scores exactly in fixed memory: in bins, and then tick by tick in the bins that matter."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastpalm.metrics.pairs import NO_PAIR, ONE, Pairs, tile_side

Counts = NDArray[np.int64]

_BIN_BITS = 15
BIN_TICKS = 1 << _BIN_BITS
BINS = 2 * ONE // BIN_TICKS + 1  # from -1 up; the last holds a score of 1 alone
NO_SCORE = -ONE - 1

_KEPT_PAIRS = 2**26  # of five bytes


class HighScores:
    """Keeps the scores from the bin `floor` up, where thresholds lie, to spare a second walk."""

    def __init__(self, pairs: Pairs) -> None:
        count, device = len(pairs.labels), pairs.labels.device
        self.total, self.floor, self.held = count * (count - 1) // 2, 0, 0
        self._part = tile_side(device) ** 2
        # One block: a small tensor for each tile would pin the tiles' freed memory between them.
        room = min(count**2, _KEPT_PAIRS + self._part)
        self._ticks = torch.empty(room, dtype=torch.int32, device=device)
        self._kinds = torch.empty(room, dtype=torch.int8, device=device)

    def parts(self) -> list[tuple[Tensor, Tensor]]:
        """Return views of the ticks and their kinds."""
        ticks, kinds = (torch.split(x[: self.held], self._part) for x in (self._ticks, self._kinds))
        return list(zip(ticks, kinds, strict=True))

    def _keep(self, ticks: Tensor, kinds: Tensor) -> None:
        if self.floor:
            high = ticks >= self.floor * BIN_TICKS - ONE
            (places,) = (high & (kinds != NO_PAIR) if kinds.ndim else high).nonzero(as_tuple=True)
            ticks, kinds = ticks[places], kinds[places] if kinds.ndim else kinds
        room = slice(self.held, self.held + len(ticks))
        self._ticks[room], self._kinds[room], self.held = ticks, kinds, room.stop

    def add(self, ticks: Tensor, kinds: Tensor, counts: Tensor) -> None:
        """Take a tile. `counts` are those of the walk so far."""
        self._keep(ticks.flatten(), kinds.flatten() if kinds.ndim else kinds)
        if self.held > _KEPT_PAIRS:
            # If the pairs to come are like those so far, this floor will leave some room.
            from_top = counts.sum(0).flip(0).cumsum(0)
            room = int(from_top[-1]) * (3 * _KEPT_PAIRS // 4) // self.total
            self.floor = max(self.floor, int((from_top > room).sum()), 1)
            parts, self.held = self.parts(), 0
            for part in parts:
                self._keep(*part)


def count_bins(pairs: Pairs, high: HighScores | None = None) -> tuple[Counts, NDArray[np.int32]]:
    """Return (kinds, BINS) counts of pairs, and (kinds, N) each item's highest tick."""
    device = pairs.labels.device
    counts = torch.zeros(NO_PAIR, BINS, dtype=torch.int64, device=device)
    best = torch.full((NO_PAIR, len(pairs.labels)), NO_SCORE, dtype=torch.int32, device=device)
    for rows, columns, ticks, kinds in pairs:
        cells = (ticks >> _BIN_BITS).add_(kinds * BINS + BINS // 2).flatten()
        found = cells.bincount(minlength=counts.numel())[: counts.numel()].view_as(counts)
        counts += found
        if high is not None:
            high.add(ticks, kinds, counts)
        for kind in found.sum(1).nonzero().flatten().tolist():
            own = ticks.where(kinds == kind, NO_SCORE) if kinds.ndim else ticks
            best[kind, rows].clamp_(min=own.amax(1))
            best[kind, columns].clamp_(min=own.amax(0))
    return counts.cpu().numpy(), best.cpu().numpy()


def count_ticks(pairs: Pairs, high: HighScores, bins: Sequence[int]) -> Counts:
    """Return (kinds, len(bins), BIN_TICKS) counts of pairs, for bins in rising order."""
    device = pairs.labels.device
    chosen = torch.tensor(bins, device=device)
    wanted = torch.zeros(BINS, dtype=torch.bool, device=device).index_fill_(0, chosen, True)
    counts = torch.zeros(NO_PAIR + 1, len(bins), BIN_TICKS, dtype=torch.int64, device=device)
    again = ((tile.ticks, tile.kinds) for tile in pairs)
    for ticks, kinds in high.parts() if bins[0] >= high.floor else again:
        found = (ticks >> _BIN_BITS).add_(BINS // 2).flatten()
        (hits,) = wanted.index_select(0, found).nonzero(as_tuple=True)
        kind = (kinds.flatten()[hits] if kinds.ndim else kinds).long()
        slot = torch.searchsorted(chosen, found[hits])
        cells = (kind * len(bins) + slot) * BIN_TICKS + ticks.flatten()[hits] % BIN_TICKS
        counts.view(-1).index_add_(0, cells, torch.ones_like(cells))
    return counts[:NO_PAIR].cpu().numpy()
