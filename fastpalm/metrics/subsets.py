"""Which images stand for a set that is too large to measure whole."""

import numpy as np
import torch
from torch import Tensor


def spread_over_palms(labels: Tensor, count: int) -> Tensor:
    """Choose at most `count` images: at random, but no palm's second before every palm's first.

    Returns their positions in rising order, the same at every call.
    """
    shuffled = torch.from_numpy(np.random.RandomState(0).permutation(len(labels)))
    grouped, order = labels.cpu()[shuffled].sort(stable=True)
    turns = torch.empty_like(order)
    turns[order] = torch.arange(len(order)) - torch.searchsorted(grouped, grouped)
    return shuffled[turns.argsort(stable=True)[:count]].sort().values
