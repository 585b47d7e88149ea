"""How near generated identities come to real palms, judged by how near real palms come."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastpalm.data.loading import PalmSet
from fastpalm.data.workers import Progress
from fastpalm.metrics.evaluation import Matcher, templates
from fastpalm.metrics.pairs import bands, tile_side
from fastpalm.synth.arrays import Device

_NO_SCORE = -2.0


@dataclass(frozen=True)
class Pair:
    score: float
    palm: str
    image: str
    real_palm: str
    real_image: str
    mirrored: bool  # whether the real image was


@dataclass(frozen=True)
class Nearness:
    """Each median is over images, of the score of the nearest real image of some kind."""

    nearest: list[Pair]  # one for each generated identity, the nearest first
    generated_median: float
    impostor_median: float  # from a real image to another palm
    genuine_median: float | None  # to its own palm, in another capture where those are told apart
    rivals: Pair  # the nearest two real palms
    threshold: float  # their score, but no more than the genuine median
    caught: float | None  # the share of real images that their own palm would flag
    by_chance: float  # about how many identities as many unrelated real palms would have flagged

    @property
    def flagged(self) -> list[Pair]:
        return [pair for pair in self.nearest if pair.score > self.threshold]


class _Best:
    """Each row's highest score so far, and its column."""

    def __init__(self, count: int) -> None:
        self.scores = torch.full((count,), _NO_SCORE, dtype=torch.float64)
        self.columns = torch.zeros(count, dtype=torch.int64)

    def take(self, rows: slice, columns: slice, tile: Tensor) -> None:
        scores, places = (found.cpu() for found in tile.max(1))
        better = scores > self.scores[rows]
        self.scores[rows][better] = scores[better].double()
        self.columns[rows][better] = places[better] + columns.start


def _among_real(
    real: PalmSet, tiles: Iterator[tuple[slice, slice, Tensor]]
) -> tuple[_Best, Tensor]:
    """Return each image's nearest impostor, and the scores of the nearest mates that there are."""
    rivals, mates = _Best(len(real.labels)), _Best(len(real.labels))
    files = torch.from_numpy(np.unique(real.digests, return_inverse=True)[1])
    visits = real.captures if real.captures is not None and real.captures.any() else files
    doubtful = {name for group in real.duplicates for name in group}  # one file, two labels
    unsure = torch.tensor([sample.name in doubtful for sample in real.samples])
    for rows, columns, tile in tiles:
        palm, file, visit = (x[rows, None] == x[columns] for x in (real.labels, files, visits))
        void = unsure[rows, None] | unsure[columns] | file
        for best, barred in ((rivals, void | palm), (mates, void | ~palm | visit)):
            best.take(rows, columns, tile.masked_fill(barred.to(tile.device), _NO_SCORE))
    return rivals, mates.scores[mates.scores > _NO_SCORE]


def _pair(palms: PalmSet, real: PalmSet, best: _Best, row: int) -> Pair:
    mirrored, column = divmod(int(best.columns[row]), len(real.samples))
    own, other = palms.samples[row], real.samples[column]
    return Pair(float(best.scores[row]), own.palm, own.name, other.palm, other.name, bool(mirrored))


@torch.no_grad()
def nearness(
    matcher: Matcher,
    real: PalmSet,
    generated: PalmSet,
    *,
    device: Device = "cpu",
    progress: Progress | None = None,
) -> Nearness:
    """Score every generated image against every real one, of sets loaded at the matcher's size.

    Real images count mirrored too, since generators learn from mirrored ones.
    """
    count, side = len(real.images), tile_side(torch.device(device))
    done, total = 0, count * (count + 2 * len(generated.images))

    def tiles(images: Tensor, gallery: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
        nonlocal done
        for rows in bands(len(images), side):
            probes = templates(matcher, images[rows], device)
            for columns in bands(len(gallery), side):
                yield rows, columns, (tile := matcher.score(probes, gallery[columns]))
                done += tile.numel()
                if progress is not None:
                    progress(done, total)

    gallery = torch.cat([templates(matcher, x, device) for x in (real.images, real.images.flip(3))])
    rivals, mates = _among_real(real, tiles(real.images, gallery[:count]))
    nearest_rivals = _pair(real, real, rivals, int(rivals.scores.argmax()))
    if nearest_rivals.score == _NO_SCORE:
        raise ValueError("the real set must have two different palms, to tell what is near")
    best = _Best(len(generated.images))
    for tile in tiles(generated.images, gallery):
        best.take(*tile)

    order = best.scores.argsort(descending=True, stable=True)
    firsts = np.sort(np.unique(generated.labels[order], return_index=True)[1])
    genuine = float(mates.median()) if len(mates) else None
    threshold = nearest_rivals.score if genuine is None else min(nearest_rivals.score, genuine)
    # The highest of n impostor scores is passed by one in n + 1 further ones.
    impostors = (count**2 - int(real.labels.bincount().square().sum())) // 2
    passing = 1 + int((rivals.scores > threshold).sum()) / 2
    by_chance = len(generated.images) * len(gallery) * passing / (impostors + 1)
    return Nearness(
        nearest=[_pair(generated, real, best, row) for row in order[firsts].tolist()],
        generated_median=float(best.scores.median()),
        impostor_median=float(rivals.scores[rivals.scores > _NO_SCORE].median()),
        genuine_median=genuine,
        rivals=nearest_rivals,
        threshold=threshold,
        caught=float((mates > threshold).double().mean()) if len(mates) else None,
        by_chance=min(by_chance, len(generated.palms)),
    )
