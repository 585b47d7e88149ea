"""Opens what `--data` names: sets, generator runs and `synth:` streams."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import torch

from fastpalm import synth
from fastpalm.data import find_palms, load_palms
from fastpalm.data.files import AnyPath
from fastpalm.data.folders import MANIFEST, SHEET
from fastpalm.data.workers import Progress
from fastpalm.ops.checks import checked_count
from fastpalm.runs import is_run, read_run
from fastpalm.set_options import SetOptions
from fastpalm.train.sources import SAMPLES_AN_EPOCH, SetSource, Source, StreamSource

MOST_IDS = 10**6
_SYNTH = {"synth:creases": "crease_palms", "synth:veins": "vein_palms"}


@dataclass(frozen=True)
class Reading(SetOptions):
    """How to read and mix the data. A generated set beside a real one is read whole."""

    ids: int | None = None
    """How many identities each stream has. By default the preset decides."""
    shares: tuple[float, ...] = ()
    """Each source's share of the batches. By default sets are pooled, or equal beside a stream."""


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
        samples = SAMPLES_AN_EPOCH if stream.has_identities else 1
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
