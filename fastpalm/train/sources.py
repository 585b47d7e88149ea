"""What `--data` names: sets that are decoded once, and streams that are drawn when asked for."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fastpalm import synth
from fastpalm.data import PalmSet, find_palms, load_palms
from fastpalm.data.files import AnyPath
from fastpalm.data.folders import MANIFEST, SHEET
from fastpalm.data.workers import Progress
from fastpalm.ops.checks import checked_count
from fastpalm.runs import is_run, read_run
from fastpalm.set_options import SetOptions
from fastpalm.synth.arrays import upload

Numbers = NDArray[np.int64]

MOST_IDS = 10**6
_SAMPLES_AN_EPOCH = 100  # of each identity of a stream, as in PCE-Palm's sets
_SYNTH = {"synth:creases": "crease_palms", "synth:veins": "vein_palms"}


@dataclass(frozen=True)
class Reading(SetOptions):
    """How to read and mix the data. A generated set beside a real one is read whole."""

    ids: int | None = None
    """How many identities each stream has. By default the preset decides."""
    shares: tuple[float, ...] = ()
    """Each source's share of the batches. By default sets are pooled, or equal beside a stream."""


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
    samples: int = _SAMPLES_AN_EPOCH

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


def _grouped(data: Sequence[AnyPath]) -> list[list[AnyPath]]:
    """Return the names of each source. PCE-Palm's two stages make one."""
    groups: list[list[AnyPath]] = []
    stages: list[AnyPath] = []
    for name in data:
        if is_run(name) and read_run(name).recipe.startswith("pce-"):
            if not stages:
                groups.append(stages)
            stages.append(name)
        else:
            groups.append([name])
    return groups


def _is_generated(name: AnyPath) -> bool:
    return Path(name, MANIFEST).is_file() and Path(name, SHEET).is_file()


def is_stream(name: AnyPath) -> bool:
    return str(name).startswith("synth:") or is_run(name)


def is_synthetic(name: AnyPath) -> bool:
    return is_stream(name) or _is_generated(name)


@dataclass(frozen=True)
class Opener:
    """Opens sources as one recipe needs them."""

    reading: Reading
    size: int
    ids: int
    labelled: bool
    colour: bool
    device: torch.device

    def _set(self, name: AnyPath, beside_real: bool, progress: Progress | None) -> Source:
        reading = Reading() if beside_real and _is_generated(name) else self.reading
        options = {field.name: getattr(reading, field.name) for field in fields(SetOptions)}
        files = find_palms(Path(name), **options, labelled=self.labelled)
        palms = load_palms(files, self.size, colour=self.colour, progress=progress)
        return SetSource(palms, self.device)

    def _stream(self, names: Sequence[AnyPath], seed: int) -> Source:
        ids = checked_count("ids", self.ids, MOST_IDS)
        if (name := str(names[0])) in _SYNTH:
            options = {"seed": seed, "size": self.size, "device": self.device}
            draw = functools.partial(getattr(synth, _SYNTH[name]), **options)
            return StreamSource(draw, f"{name}, {ids} ids", ids, self.size)
        if not is_run(name):
            raise ValueError(f"there is no stream {name}: choose {' or '.join(_SYNTH)}")

        from fastpalm.generate import open_stream

        stream = open_stream(names, seed=seed, device=self.device)
        if self.labelled and not stream.has_identities:
            raise ValueError(f"{name} has no identities to learn: each of its images is another")
        runs = " + ".join(sorted(f"{run.recipe} {run.digest}" for run in map(read_run, names)))
        samples = _SAMPLES_AN_EPOCH if stream.has_identities else 1
        description = f"{runs}, {ids} ids"
        return StreamSource(stream, description, ids, self.size, stream.channels, samples)

    def open(
        self, data: Sequence[AnyPath], seed: int, progress: Progress | None = None
    ) -> list[Source]:
        if not data:
            raise ValueError("give --data: a set, generator runs, synth:creases or synth:veins")
        if self.reading.palms is not None and all(map(is_stream, data)):
            raise ValueError("--palms picks from a set: a stream takes --ids")
        if self.reading.ids is not None and not any(map(is_stream, data)):
            raise ValueError("--ids is for a stream: a set takes --palms")
        real = not all(map(is_synthetic, data))
        # Streams with one seed would draw the same identities under different labels.
        sources = [
            self._stream(names, seed + at)
            if is_stream(names[0])
            else self._set(names[0], real, progress)
            for at, names in enumerate(_grouped(data))
        ]
        if len({source.description for source in sources}) < len(sources):
            raise ValueError("--data names one source twice: --shares gives it more weight")
        return sources
