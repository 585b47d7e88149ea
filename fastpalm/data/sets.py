"""Writes labelled image sets, as `<id>/<sample>.png`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from fastpalm.data.files import AnyPath
from fastpalm.data.folders import SHEET, OutputFolder, output_folder
from fastpalm.data.images import encode, read_image, resized, to_bytes, to_tensor
from fastpalm.data.sheets import contact_sheet
from fastpalm.data.workers import BATCH_PIXELS, Progress, run_jobs, turn_on
from fastpalm.ops.checks import checked_count

MOST_IDS = 10**9
MOST_SAMPLES = 10**6
_MOST_A_BATCH = 128  # however few its pixels, an image costs the memory of its geometry
_SHEET_SIDE = 6  # identities down, samples across
_LARGEST_TILE = 256


def _name(identity: int, sample: int) -> str:
    """Of a width that the set's size does not change, so that a set can be extended."""
    return f"{identity:06}/{sample:03}.png"


def _write_sheet(folder: OutputFolder, rows: int, columns: int) -> None:
    names = (_name(*divmod(index, columns)) for index in range(rows * columns))
    images = (read_image(folder.root / name) for name in names)
    tiles = [resized(image, min(len(image), _LARGEST_TILE)) for image in images]
    folder.write(SHEET, encode(contact_sheet(to_tensor(tiles), columns)))


def write_image_set(
    destination: AnyPath,
    draw: Callable[[Sequence[int], Sequence[int]], Tensor],
    *,
    ids: int,
    samples: int,
    command: str,
    settings: Mapping[str, Any],
    line_art: bool = False,
    progress: Progress | None = None,
) -> int:
    """Write the images that are missing from a set, and its contact sheet; return how many.

    `draw(ids, samples)` gives (N, 1, H, W) in [0, 1], each image a function of its id, its sample
    and `settings` alone. Several threads call it.
    """
    ids = checked_count("ids", ids, MOST_IDS)
    samples = checked_count("samples", samples, MOST_SAMPLES)
    first = draw([0], [0])  # bad settings raise here, before there is a folder
    turn, total = turn_on(first.device), ids * samples
    step = min(max(BATCH_PIXELS // first.numel(), 1), _MOST_A_BATCH)
    if step > samples:
        step -= step % samples  # what an identity's samples share is then made once
    done = written = 0

    def fill(job: range) -> tuple[int, int]:
        pairs = (divmod(index, samples) for index in job)
        missing = [pair for pair in pairs if not folder.holds(_name(*pair))]
        if missing:
            with turn:
                images = to_bytes(draw(*zip(*missing, strict=True)))
            for pair, image in zip(missing, images, strict=True):
                folder.write(_name(*pair), encode(image[0], line_art=line_art))
        return len(job), len(missing)

    def collect(counts: tuple[int, int]) -> None:
        nonlocal done, written
        done, written = done + counts[0], written + counts[1]
        if progress is not None:
            progress(done, total)

    with output_folder(destination, command, settings, ids=ids, samples=samples) as folder:
        if folder.holds(_name(ids, 0)) or folder.holds(_name(0, samples)):
            message = f"{destination} holds more than {ids:,} x {samples:,} images, and keeps them"
            warnings.warn(message, stacklevel=2)
        run_jobs(fill, (range(at, min(at + step, total)) for at in range(0, total, step)), collect)
        _write_sheet(folder, min(ids, _SHEET_SIDE), min(samples, _SHEET_SIDE))
    return written
