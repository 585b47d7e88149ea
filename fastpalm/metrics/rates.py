"""Verification rates over all pairs of a labelled set."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastpalm.data.workers import Progress
from fastpalm.metrics.counting import (
    BIN_TICKS,
    NO_SCORE,
    Counts,
    HighScores,
    count_bins,
    count_ticks,
)
from fastpalm.metrics.pairs import ACROSS, GENUINE, ONE, Pairs, Scorer

Labels = Tensor | NDArray[Any] | Sequence[Any]
_Goal = Callable[[int, int], bool]  # of the impostor and genuine pairs that are accepted

FARS = (1e-3, 1e-4, 1e-5, 1e-6)
MOST_FARS = 100


@dataclass(frozen=True)
class Verification:
    """A pair is accepted strictly above a threshold. None stands where FAR x impostors < 1."""

    tar: dict[float, float | None]  # by FAR
    thresholds: dict[float, float | None]  # by FAR
    eer: float
    rank1: float
    genuine_pairs: int
    impostor_pairs: int
    # Impostor, then genuine pairs: bin k of 65,537 starts at a score of k / 32,768 - 1.
    histograms: Counts = field(repr=False, compare=False)
    across_captures: "Verification | None" = None


def cosine(first: Tensor, second: Tensor) -> Tensor:
    """(A, D), (B, D) -> (A, B) float64, which neither autocast nor TF32 touches."""
    first, second = first.double(), second.double()
    return first.div(first.norm(dim=1, keepdim=True)) @ second.div(second.norm(dim=1)[:, None]).T


def checked_fars(fars: Iterable[float]) -> tuple[float, ...]:
    fars = tuple(map(float, fars))
    if len(fars) > MOST_FARS:
        raise ValueError(f"at most {MOST_FARS} FARs can be asked for, got {len(fars):,}")
    for far in fars:
        if not 0 < far < 1:
            raise ValueError(f"a FAR must lie between 0 and 1, got {far!r}")
    return fars


def _check_embeddings(embeddings: Tensor) -> None:
    if embeddings.ndim != 2 or not embeddings.shape[1]:
        raise ValueError(f"embeddings must have shape (N, D), got {tuple(embeddings.shape)}")
    low, high = embeddings.aminmax(dim=1)
    bad = ~(low.isfinite() & high.isfinite()) | ((low == 0) & (high == 0))
    if bad.any():
        row = int(bad.nonzero()[0])
        raise ValueError(f"embedding {row} is all 0 or holds NaN or infinity, so it has no cosine")


def _numbered(name: str, values: Labels, templates: Tensor) -> Tensor:
    values = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    if values.shape != templates.shape[:1]:
        raise ValueError(f"{name} must have shape {tuple(templates.shape[:1])}, got {values.shape}")
    numbers = np.unique(values, return_inverse=True)[1]
    return torch.from_numpy(numbers).to(templates.device, torch.int32)


def _descend(counts: Counts, goal: _Goal, above: Counts | int = 0) -> tuple[int, Counts]:
    """Return the highest of (2, K) cells whose acceptance meets `goal`, and the pairs above it."""
    falling = counts[:, ::-1]
    accepted = falling.cumsum(1) + np.reshape(above, (-1, 1))
    # As Python's integers, whose products cannot overflow.
    steps = bisect.bisect(
        range(falling.shape[1]), False, key=lambda k: goal(*accepted[:, k].tolist())
    )
    return falling.shape[1] - 1 - steps, accepted[:, steps] - falling[:, steps]


class _Subset:
    """The rates of some kinds of pair, found first to a bin and then to a tick."""

    def __init__(self, impostor_kinds: list[int], counts: Counts, fars: Sequence[float]) -> None:
        self.kinds = np.add.outer([0, GENUINE], impostor_kinds)
        self.fars, self.histograms = fars, counts[self.kinds].sum(1)
        self.impostors, self.genuine = self.histograms.sum(1).tolist()
        self.goals: dict[float | None, _Goal] = {None: self._past_equal_errors}
        for far in fars:
            # As the decimal that was written: 0.29 x 100 is 29, but less in binary.
            if allowed := math.floor(Fraction(repr(far)) * self.impostors):
                self.goals[far] = self._more_impostors_than(allowed)

    @staticmethod
    def _more_impostors_than(allowed: int) -> _Goal:
        return lambda impostors, _: impostors > allowed

    def _excess(self, impostors: int, genuine: int) -> Fraction:
        """FAR less FRR."""
        return Fraction(impostors, self.impostors) + Fraction(genuine, self.genuine) - 1

    def _past_equal_errors(self, impostors: int, genuine: int) -> bool:
        return self._excess(impostors, genuine) >= 0

    def bins(self) -> set[int]:
        return {_descend(self.histograms, goal)[0] for goal in self.goals.values()}

    def result(self, ticks: dict[int, Counts], best: NDArray[np.int32]) -> Verification:
        tar: dict[float, float | None] = dict.fromkeys(self.fars)
        thresholds = tar.copy()
        for far, goal in self.goals.items():
            index, above = _descend(self.histograms, goal)
            inside = ticks[index][self.kinds].sum(1)
            if (inside.sum(1) != self.histograms[:, index]).any():
                raise ValueError("the scorer gave the same pairs other scores the second time")
            tick, above = _descend(inside, goal, above)
            if far is None:  # the ROC is a straight line across the pairs that tie at this tick
                start, end = above.tolist(), (above + inside[:, tick]).tolist()
                share = self._excess(*start) / (self._excess(*start) - self._excess(*end))
                eer = float((start[0] + share * (end[0] - start[0])) / self.impostors)
            else:
                tar[far] = int(above[1]) / self.genuine
                thresholds[far] = (index * BIN_TICKS + tick) / ONE - 1
        rival, mate = best[self.kinds].max(1)
        rank1 = float((mate > rival)[mate != NO_SCORE].mean())
        counts = self.genuine, self.impostors, self.histograms
        return Verification(tar, thresholds, eer, rank1, *counts)


@torch.no_grad()
def verification(
    embeddings: Tensor | NDArray[Any],
    labels: Labels,
    fars: Iterable[float] = FARS,
    *,
    captures: Labels | None = None,
    score: Scorer = cosine,
    progress: Progress | None = None,
) -> Verification:
    """Score all unordered pairs of (N, D) embeddings, exactly, on their device.

    With n impostor pairs, a FAR's threshold is the (floor(FAR * n) + 1)-th highest impostor score.
    `captures` adds the rates of the pairs from two different captures, where they hold both kinds.
    With another `score`, the embeddings are whatever (N, ...) templates it takes.
    """
    fars, templates = checked_fars(fars), torch.as_tensor(embeddings)
    if templates.is_mps:  # it has no float64
        templates = templates.cpu()
    if score is cosine:
        _check_embeddings(templates)
    labels = _numbered("labels", labels, templates)
    captures = None if captures is None else _numbered("captures", captures, templates)
    if not 1 < (palms := len(torch.unique(labels))) < len(labels):
        raise ValueError(
            "scoring needs two palms or more, and two images of one of them; "
            f"found palms: {palms:,}, images: {len(labels):,}"
        )

    pairs = Pairs(templates, score, labels, captures, progress)
    high = HighScores(pairs)
    counts, best = count_bins(pairs, high)
    subsets = [_Subset([0, ACROSS], counts, fars)]
    if counts[ACROSS].any() and counts[ACROSS + GENUINE].any():
        subsets.append(_Subset([ACROSS], counts, fars))
    bins = sorted(set().union(*(subset.bins() for subset in subsets)))
    ticks = dict(zip(bins, count_ticks(pairs, high, bins).swapaxes(0, 1), strict=True))
    whole, *across = (subset.result(ticks, best) for subset in subsets)
    return replace(whole, across_captures=next(iter(across), None))
