"""Where batches come from: sets that are decoded once, and streams that are drawn on demand."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.data import PalmSet
from fastpalm.synth.arrays import Numbers, upload

SAMPLES_AN_EPOCH = 100  # of each identity of a stream, as in PCE-Palm's sets


class Source(Protocol):
    description: str  # the same wherever the data lies, and another for other data
    identities: int
    length: int  # images an epoch
    channels: int

    def fetch(self, indices: Numbers, laps: Numbers) -> tuple[Tensor, Numbers]:
        """Return images in [0, 1] on the device, and labels. A stream draws anew on each lap."""

    def mates(self, indices: Numbers, draws: Numbers) -> Numbers:
        """Return another image of each one's identity, chosen by a large random number."""


def _another(places: Numbers, counts: Numbers | int, draws: Numbers) -> Numbers:
    """Return another of `counts` places, or the same where it is the only one."""
    others: Numbers = (places + 1 + draws % np.maximum(counts - 1, 1)) % counts
    return others


class SetSource:
    def __init__(self, palms: PalmSet, device: torch.device) -> None:
        self.palms, self.device, self.labels = palms, device, palms.labels.numpy()
        self.identities, (self.length, self.channels) = len(palms.palms), palms.images.shape[:2]
        digest = hashlib.sha256("".join(palms.digests).encode() + self.labels.tobytes())
        self.description = (
            f"{self.length} images of {self.identities} palms ({digest.hexdigest()[:8]})"
        )
        self.description += "".join(f", white {white}" for white in palms.whites)
        fits = device.type != "cuda" or palms.images.nbytes < torch.cuda.mem_get_info(device)[0] / 4
        self.images = palms.images.to(device) if fits else palms.images

    def fetch(self, indices: Numbers, laps: Numbers) -> tuple[Tensor, Numbers]:
        images = upload(
            self.images.index_select(0, upload(indices, self.images.device)), self.device
        )
        return images / 255 if images.dtype == torch.uint8 else images, self.labels[indices]

    @functools.cached_property
    def _by_palm(self) -> tuple[Numbers, Numbers, Numbers]:
        """The images in the order of their labels, each one's rank there, and each palm's first."""
        order = np.argsort(self.labels, kind="stable")
        firsts = np.searchsorted(self.labels[order], np.arange(self.identities + 1))
        return order, np.argsort(order), firsts

    def mates(self, indices: Numbers, draws: Numbers) -> Numbers:
        (order, ranks, firsts), labels = self._by_palm, self.labels[indices]
        first, end = firsts[labels], firsts[labels + 1]
        mates: Numbers = order[first + _another(ranks[indices] - first, end - first, draws)]
        return mates


@dataclass
class StreamSource:
    draw: Callable[[Any, Any], Tensor]
    description: str
    identities: int
    size: int
    channels: int = 1
    samples: int = SAMPLES_AN_EPOCH

    def __post_init__(self) -> None:
        self.length = self.identities * self.samples

    def fetch(self, indices: Numbers, laps: Numbers) -> tuple[Tensor, Numbers]:
        ids, samples = np.divmod(indices, self.samples)
        if self.samples == 1:  # a generator with no identities: each image is a new one
            images = self.draw(ids + laps * self.identities, samples)
        else:
            images = self.draw(ids, samples + laps * self.samples)
        if images.shape[-1] != self.size:
            images = F.interpolate(images, self.size, mode="bilinear", antialias=True)
        return images, ids

    def mates(self, indices: Numbers, draws: Numbers) -> Numbers:
        samples = indices % self.samples
        return indices - samples + _another(samples, self.samples, draws)
