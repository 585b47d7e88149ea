"""Which palms a run learned from, itself or through the runs that it built on."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from fastpalm.data.files import AnyPath, write_whole
from fastpalm.data.loading import PalmSet
from fastpalm.runs.weights import read_run

SEEN = "seen.json"


def _marks(palms: PalmSet) -> list[tuple[str, ...]]:
    """Return each image's marks: of its file, which finds copies, and of its palm in its folder."""
    if palms.files.layout == "list":  # two lists may give one label to different palms
        return [(digest,) for digest in palms.digests]
    root = palms.files.root.resolve()
    # Hashed, so that a run that is shared does not tell its owner's paths.
    named = {x: hashlib.sha256(ascii((root, x)).encode()).hexdigest()[:24] for x in palms.palms}
    return [(x, named[s.palm]) for x, s in zip(palms.digests, palms.samples, strict=True)]


def _recorded(run: AnyPath) -> set[str]:
    path = read_run(run).path / SEEN
    return set(json.loads(path.read_bytes())) if path.exists() else set()


def record_seen(folder: Path, sets: Iterable[PalmSet], parents: Iterable[AnyPath]) -> None:
    marks = {mark for palms in sets for image in _marks(palms) for mark in image}
    write_whole(folder / SEEN, json.dumps(sorted(marks.union(*map(_recorded, parents)))).encode())


def trained_palms(run: AnyPath, palms: PalmSet) -> list[str]:
    """Return the palms of a set that the run was trained on. A bare model file knows of none."""
    seen = _recorded(run)
    pairs = zip(palms.samples, _marks(palms), strict=True)
    found = {sample.palm for sample, marks in pairs if not seen.isdisjoint(marks)}
    return [palm for palm in palms.palms if palm in found]
