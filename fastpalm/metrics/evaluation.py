"""Runs a matcher on a labelled set, or on two files."""

from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor

from fastpalm.data.depths import at_own_white
from fastpalm.data.files import AnyPath
from fastpalm.data.images import read_image, resized, to_tensor
from fastpalm.data.loading import PalmSet
from fastpalm.data.workers import Progress
from fastpalm.metrics.pairs import ONE, to_ticks
from fastpalm.metrics.rates import FARS, Verification, verification

_BATCH = 256


class Matcher(Protocol):
    """What can be evaluated. For a network, `encode` embeds and `score` is `cosine`.

    If it also has `compact(templates)`, its templates go through that before they are scored.
    """

    @property
    def name(self) -> str:
        """Thresholds hold for one name alone."""

    @property
    def size(self) -> int:
        """The side that images are resized to."""

    def encode(self, images: Tensor) -> Tensor:
        """(N, 1, size, size), uint8 or float32 in [0, 1] -> (N, ...) templates."""

    def score(self, first: Tensor, second: Tensor) -> Tensor:
        """A and B templates -> (A, B) in [-1, 1], the same in either order."""


def templates(matcher: Matcher, images: Tensor, device: str | torch.device) -> Tensor:
    """Encode into one tensor: joining batches afterwards would hold large embeddings twice."""
    codes, compact = torch.empty(0), getattr(matcher, "compact", lambda batch: batch)
    for start in range(0, len(images), _BATCH):
        batch = compact(matcher.encode(images[start : start + _BATCH].to(device)))
        if not start:
            codes = batch.new_empty((len(images), *batch.shape[1:]))
        codes[start : start + _BATCH] = batch
    return codes


@torch.no_grad()
def evaluate(
    matcher: Matcher,
    palms: PalmSet,
    fars: Iterable[float] = FARS,
    *,
    device: str | torch.device = "cpu",
    progress: Progress | None = None,
) -> Verification:
    """Return `verification` of a set that was loaded at the matcher's size."""
    codes = templates(matcher, palms.images, device)
    return verification(
        codes, palms.labels, fars, captures=palms.captures, score=matcher.score, progress=progress
    )


@torch.no_grad()
def compare(
    matcher: Matcher, first: AnyPath, second: AnyPath, *, device: str | torch.device = "cpu"
) -> float:
    """Return the score of two image files, rounded as thresholds are."""
    files = (at_own_white(read_image(path))[0] for path in (first, second))
    images = (to_tensor([resized(pixels, matcher.size)]) for pixels in files)
    return int(to_ticks(matcher.score(*(templates(matcher, x, device) for x in images)))) / ONE
