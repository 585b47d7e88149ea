"""Counts scores exactly in fixed memory: in bins, and then tick by tick in the bins that matter."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from fastpalm.metrics.pairs import NO_PAIR, ONE, Pairs

Counts = NDArray[np.int64]

_BIN_BITS = 15
BIN_TICKS = 1 << _BIN_BITS
BINS = 2 * ONE // BIN_TICKS + 1  # from -1 up; the last holds a score of 1 alone
NO_SCORE = -ONE - 1


def count_bins(pairs: Pairs) -> tuple[Counts, NDArray[np.int32]]:
    """Return (kinds, BINS) counts of pairs, and (kinds, N) each item's highest tick."""
    device = pairs.labels.device
    counts = torch.zeros(NO_PAIR, BINS, dtype=torch.int64, device=device)
    best = torch.full((NO_PAIR, len(pairs.labels)), NO_SCORE, dtype=torch.int32, device=device)
    for rows, columns, ticks, kinds in pairs:
        cells = (ticks >> _BIN_BITS).add_(kinds * BINS + BINS // 2).flatten()
        found = cells.bincount(minlength=counts.numel())[: counts.numel()].view_as(counts)
        counts += found
        for kind in found.sum(1).nonzero().flatten().tolist():
            own = ticks.where(kinds == kind, NO_SCORE) if kinds.ndim else ticks
            best[kind, rows].clamp_(min=own.amax(1))
            best[kind, columns].clamp_(min=own.amax(0))
    return counts.cpu().numpy(), best.cpu().numpy()


def count_ticks(pairs: Pairs, bins: Sequence[int]) -> Counts:
    """Return (kinds, len(bins), BIN_TICKS) counts of pairs, for bins in rising order."""
    device = pairs.labels.device
    chosen = torch.tensor(bins, device=device)
    wanted = torch.zeros(BINS, dtype=torch.bool, device=device).index_fill_(0, chosen, True)
    counts = torch.zeros(NO_PAIR + 1, len(bins), BIN_TICKS, dtype=torch.int64, device=device)
    for _, _, ticks, kinds in pairs:
        found = (ticks >> _BIN_BITS).add_(BINS // 2).flatten()
        (hits,) = wanted.index_select(0, found).nonzero(as_tuple=True)
        kind = kinds.flatten()[hits] if kinds.ndim else kinds
        slot = torch.searchsorted(chosen, found[hits])
        cells = (kind * len(bins) + slot) * BIN_TICKS + ticks.flatten()[hits] % BIN_TICKS
        counts.view(-1).index_add_(0, cells, torch.ones_like(cells))
    return counts[:NO_PAIR].cpu().numpy()
