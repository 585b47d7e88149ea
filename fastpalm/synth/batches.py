"""Batches of identities: each is worked on once, and padded to the size of the largest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fastpalm.synth.arrays import Array, upload


def distinct(values: Array, device: torch.device) -> tuple[Array, Callable[[Tensor], Tensor]]:
    """Return the distinct values, and a function that turns a row for each into one for all."""
    places: dict[int, int] = {}
    rows = [places.setdefault(value, len(places)) for value in values.tolist()]
    if len(places) == len(rows):
        return values, lambda tensor: tensor
    index = upload(np.array(rows), device)
    return np.array(list(places), np.int64), lambda tensor: tensor.index_select(0, index)


def padded(rows: list[tuple[Array, Array]], axes: int, tag: str) -> tuple[Array, Array]:
    """Stack each identity's segments (S, 2, axes) and their tags (S,), padded with zeros.

    Returns (N, axes, S, 2), as `transform` likes its points to lie in memory, and (N, S).
    """
    most = max((len(tags) for _, tags in rows), default=0)
    batch = np.zeros((len(rows), axes, most, 2), np.float32), np.zeros((len(rows), most), tag)
    for (segments, tags), points_out, tags_out in zip(rows, *batch, strict=True):
        points_out[:, : len(tags)], tags_out[: len(tags)] = segments.transpose(2, 0, 1), tags
    return batch
