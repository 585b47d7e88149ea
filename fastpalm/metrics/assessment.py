"""The figures of a generated set, beside those of a real one."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastpalm import __version__
from fastpalm.data.loading import PalmSet, load_palms
from fastpalm.data.workers import Progress
from fastpalm.metrics.counting import BIN_TICKS, Counts, count_bins
from fastpalm.metrics.evaluation import Matcher, templates
from fastpalm.metrics.features import Extractor
from fastpalm.metrics.frechet import frechet_distance
from fastpalm.metrics.nearness import Nearness, nearness
from fastpalm.metrics.pairs import GENUINE, ONE, Pairs
from fastpalm.metrics.rates import verification
from fastpalm.metrics.reports import far_name
from fastpalm.metrics.subsets import spread_over_palms
from fastpalm.synth.arrays import Device

TITLE = "Quality of generated palms by fastpalm"  # in reports, which tells them from other files

_LARGEST_SIDE = 299  # no extractor sees more by default
_MOST_PAIRED = 4000  # images, whose 8 million pairs take seconds
_MOST_SAMPLES = 10  # of an identity, where a set has too many images to score all pairs
_FARS = (1e-2, 1e-3, 1e-4)


@dataclass(frozen=True)
class Realism:
    distance: float
    extractor: str
    real_images: int
    generated_images: int


@dataclass(frozen=True)
class Separation:
    """How well a set's identities hold, and differ. Scores are (mean, standard deviation)."""

    palms: int
    images: int
    genuine: tuple[float, float] | None  # None with one image a palm
    impostor: tuple[float, float] | None  # None with one palm
    eer: float | None
    tar: dict[str, float | None]  # by FAR


@dataclass(frozen=True)
class Quality:
    matcher: str
    realism: Realism | None
    real: Separation
    generated: Separation
    nearness: Nearness

    def report(self) -> dict[str, Any]:
        """Return what `fastpalm quality --json` writes."""
        found: dict[str, Any] = {"title": TITLE, "version": __version__, **asdict(self)}
        found["nearness"]["flagged"] = [pair.palm for pair in self.nearness.flagged]
        return found


def _as_stored(palms: PalmSet, count: int) -> Tensor:
    """Read some images again, in colour and at their own size."""
    chosen = [palms.samples[index] for index in spread_over_palms(palms.labels, count).tolist()]
    side = min(max(palms.shapes.most_common(1)[0][0]), _LARGEST_SIDE)
    return load_palms(replace(palms.files, samples=chosen), side, colour=True).images


def realism(
    extractor: Extractor,
    real: PalmSet,
    generated: PalmSet,
    count: int = 10_000,
    *,
    progress: Progress | None = None,
) -> Realism:
    """Return the Fréchet distance between at most `count` images of each set."""
    if min(count, len(real.images), len(generated.images)) < 2:
        raise ValueError("the Fréchet distance needs at least two images of each set")
    first, second = (extractor(_as_stored(palms, count), progress) for palms in (real, generated))
    return Realism(frechet_distance(first, second), extractor.name, len(first), len(second))


def _moments(histogram: Counts) -> tuple[float, float] | None:
    if not histogram.any():
        return None
    scores = (np.arange(len(histogram)) + 0.5) * (BIN_TICKS / ONE) - 1
    mean = np.average(scores, weights=histogram)
    return float(mean), float(np.average((scores - mean) ** 2, weights=histogram) ** 0.5)


@torch.no_grad()
def separation(
    matcher: Matcher,
    palms: PalmSet,
    count: int = _MOST_PAIRED,
    *,
    device: Device = "cpu",
    progress: Progress | None = None,
) -> Separation:
    """Score all pairs of a set; past `count` images, of about ten of each of its first palms."""
    each = min(len(palms.labels) // len(palms.palms), _MOST_SAMPLES)
    (pool,) = (palms.labels < max(count // each, 2)).nonzero(as_tuple=True)
    chosen = pool[spread_over_palms(palms.labels[pool], count)]
    codes, labels = templates(matcher, palms.images[chosen], device), palms.labels[chosen]
    sizes = len(torch.unique(labels)), len(labels)
    if not 1 < sizes[0] < sizes[1]:  # pairs of one kind alone, which have no rates
        counts = count_bins(Pairs(codes, matcher.score, labels.to(device), None, progress))[0]
        return Separation(*sizes, _moments(counts[GENUINE]), _moments(counts[0]), None, {})
    result = verification(codes, labels, _FARS, score=matcher.score, progress=progress)
    impostor, genuine = map(_moments, result.histograms)
    tar = {far_name(far): rate for far, rate in result.tar.items()}
    return Separation(*sizes, genuine, impostor, result.eer, tar)


def quality(
    real: PalmSet,
    generated: PalmSet,
    matcher: Matcher,
    extractor: Extractor | None,
    *,
    count: int = 10_000,
    device: Device = "cpu",
    progress: Progress | None = None,
) -> Quality:
    """Measure sets that were loaded at the matcher's size. With no extractor there is no realism.

    `count` bounds the images of a set in the Fréchet distance, and in its own pairs.
    """
    if count < 2:
        raise ValueError(f"count must be at least 2, got {count!r}")
    near = nearness(matcher, real, generated, device=device, progress=progress)
    paired = min(count, _MOST_PAIRED)
    return Quality(
        matcher.name,
        realism(extractor, real, generated, count, progress=progress) if extractor else None,
        separation(matcher, real, paired, device=device, progress=progress),
        separation(matcher, generated, paired, device=device, progress=progress),
        near,
    )
