"""Writes labelled image sets, as `<id>/<sample>.png`."""

import contextlib
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from fastpalm.data.files import AnyPath
from fastpalm.data.folders import MANIFEST, SHEET, OutputFolder, output_folder
from fastpalm.data.images import decode, encode, read_encoded, resized, to_bytes, to_tensor
from fastpalm.data.sheets import contact_sheet
from fastpalm.data.workers import BATCH_PIXELS, Progress, run_jobs, turn_on
from fastpalm.ops.checks import checked_count

MOST_IDS = 10**9
MOST_SAMPLES = 10**6
_MOST_A_BATCH = 128  # however few its pixels, an image costs the memory of its geometry
_SHEET_SIDE = 6  # identities down, samples across
_LARGEST_TILE = 256


class Writers(Protocol):
    """Processes that write one set together, such as a `Team`. The first holds the folder."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def opinions(self, value: int) -> list[int]:
        """Return every process's value, once all have come this far."""


class _Alone:
    rank, size = 0, 1

    def opinions(self, value: int) -> list[int]:
        return [value]


def _name(identity: int, sample: int) -> str:
    """Of a width that the set's size does not change, so that a set can be extended."""
    return f"{identity:06}/{sample:03}.png"


def _write_sheet(folder: OutputFolder, ids: int, samples: int, colour: bool) -> None:
    columns = min(samples, _SHEET_SIDE) if samples > 1 else _SHEET_SIDE
    each = min(samples, columns)  # with one sample an id, the ids go across too
    names = (_name(*divmod(index, each)) for index in range(min(ids * each, _SHEET_SIDE * columns)))
    images = (decode(read_encoded(folder.root / name), colour=colour) for name in names)
    tiles = [resized(image, min(len(image), _LARGEST_TILE)) for image in images]
    folder.write(SHEET, encode(contact_sheet(to_tensor(tiles), columns)))


def _jobs(ids: int, samples: int, batch: int, writers: Writers) -> Iterator[range]:
    """Deal whole identities to the processes, in batches that their number does not change."""
    total, hand = ids * samples, max(batch // samples, 1) * samples
    for start in range(writers.rank * hand, total, writers.size * hand):
        end = min(start + hand, total)
        yield from (range(at, min(at + batch, end)) for at in range(start, end, batch))


def write_image_set(
    destination: AnyPath,
    draw: Callable[[Sequence[int], Sequence[int]], Tensor],
    *,
    ids: int,
    samples: int,
    command: str,
    settings: Mapping[str, Any],
    line_art: bool = False,
    batch: int | None = None,
    team: Writers | None = None,
    progress: Progress | None = None,
) -> int:
    """Write the images that are missing from a set, and its contact sheet; return how many.

    `draw(ids, samples)` gives (N, 1 or 3, H, W) in [0, 1], each image a function of its id, its
    sample and `settings` alone. Several threads call it, each for at most `batch` images.
    """
    ids = checked_count("ids", ids, MOST_IDS)
    samples = checked_count("samples", samples, MOST_SAMPLES)
    first = draw([0], [0])  # bad settings raise here, before there is a folder
    turn, total, writers = turn_on(first.device), ids * samples, team or _Alone()
    batch = batch or min(max(BATCH_PIXELS // first.numel(), 1), _MOST_A_BATCH)
    folder, done, written = OutputFolder(Path(destination)), 0, 0

    def fill(job: range) -> tuple[int, int]:
        pairs = (divmod(index, samples) for index in job)
        missing = [pair for pair in pairs if not folder.holds(_name(*pair))]
        if missing:
            with turn:
                images = to_bytes(draw(*zip(*missing, strict=True)))
            for pair, image in zip(missing, images.transpose(0, 2, 3, 1), strict=True):
                folder.write(_name(*pair), encode(image, line_art=line_art))
        return len(job), len(missing)

    def collect(counts: tuple[int, int]) -> None:
        nonlocal done, written
        done, written = done + counts[0], written + counts[1]
        if progress is not None:
            progress(min(done * writers.size, total), total)

    with contextlib.ExitStack() as held:
        if writers.rank == 0:
            held.enter_context(
                output_folder(destination, command, settings, ids=ids, samples=samples)
            )
            if folder.holds(_name(ids, 0)) or folder.holds(_name(0, samples)):
                more = f"{destination} holds more than {ids:,} x {samples:,} images, and keeps them"
                warnings.warn(more, stacklevel=2)
        plan = zlib.crc32(ascii((settings, ids, samples, batch)).encode())
        if len(set(writers.opinions(plan))) > 1:  # the others wait here until the first holds it
            raise ValueError("the processes differ in their models, options or kinds of device")
        if not folder.holds(MANIFEST):
            raise ValueError(f"{destination} must be on a disk that all the processes share")
        run_jobs(fill, _jobs(ids, samples, batch, writers), collect)
        written = sum(writers.opinions(written))
        if writers.rank == 0:
            _write_sheet(folder, ids, samples, colour=first.shape[1] == 3)
    return written
