"""Crease maps of a whole folder or list."""

import contextlib
import errno
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch

from fastpalm.data.files import AnyPath, cause_of
from fastpalm.data.finding import SUFFIXES, Listing, find_images, listing_of
from fastpalm.data.folders import LEDGER, output_folder
from fastpalm.data.images import (
    LARGEST_SIZE,
    Pixels,
    decode,
    encode,
    read_encoded,
    resized,
    to_tensor,
)
from fastpalm.data.ledger import Ledger, fingerprint
from fastpalm.data.lists import read_list
from fastpalm.data.naming import output_stems
from fastpalm.data.workers import BATCH_PIXELS, Progress, run_jobs, turn_on, worker_count
from fastpalm.ops import crease_energy, pcem
from fastpalm.ops.checks import check_choice, checked_count, checked_fraction
from fastpalm.ops.options import PRESETS, Preset

Kind = Literal["creases", "energy", "overlay"]

_SUFFIXES: dict[Kind, str] = {"creases": ".png", "energy": ".tif", "overlay": ".png"}
_FILES_A_JOB = 32
_CREASE_COLOUR = (255, 40, 0)


@dataclass
class Extraction:
    """What became of the images, by their names under the source."""

    written: int = 0
    kept: int = 0  # already there from an earlier run
    skipped: list[str] = field(default_factory=list)  # not images
    failed: dict[str, str] = field(default_factory=dict)  # name -> cause


class _Image(NamedTuple):
    name: str
    fingerprint: str
    pixels: Pixels
    missing: dict[Kind, str]  # the outputs to write, and their names


def overlay_creases(palm: Pixels, creases: Pixels) -> Pixels:
    """Return an RGB picture of an (H, W) palm, red where `creases` is not 0."""
    if palm.dtype != np.uint8:  # 10 bits in 16 would look black
        palm = palm.astype(np.float32)
        palm = cv2.normalize(palm, palm, 0, 255, cv2.NORM_MINMAX).round().astype(np.uint8)
    picture = cv2.cvtColor(palm, cv2.COLOR_GRAY2RGB)
    picture[creases != 0] = _CREASE_COLOUR
    return picture


class _Extractor:
    """Takes jobs of a few files from their bytes to their outputs, in any thread."""

    def __init__(
        self,
        root: Path,
        ledgers: dict[Kind, Ledger],
        preset: Preset,
        fraction: float,
        size: int | None,
        device: torch.device,
        overwrite: bool,
    ) -> None:
        self.root, self.ledgers, self.overwrite = root, ledgers, overwrite
        self.preset, self.fraction, self.size = preset, fraction, size
        self.device, self.turn = device, turn_on(device)

    def __call__(self, job: Sequence[tuple[str, str]]) -> Extraction:
        result, held = Extraction(), 0
        batches: dict[object, list[_Image]] = defaultdict(list)
        for position, (name, stem) in enumerate(job, 1):
            try:
                image = self._load(name, stem)
            except (OSError, ValueError) as error:
                result.failed[name] = cause_of(error)
            else:
                if image is None:
                    result.kept += 1
                else:
                    batches[image.pixels.shape, image.pixels.dtype].append(image)
                    held += image.pixels.size
            if held >= BATCH_PIXELS or position == len(job):
                while batches:
                    self._write(batches.popitem()[1], result)
                held = 0
        return result

    def _load(self, name: str, stem: str) -> _Image | None:
        data = read_encoded(os.path.join(self.root, name))
        source, missing = fingerprint(data), {}
        for kind, ledger in self.ledgers.items():
            output = stem + _SUFFIXES[kind]
            if self.overwrite or not ledger.folder.holds(output):
                missing[kind] = output
            elif ledger.sources.get(output) != source:
                path = ledger.folder.root / output
                raise ValueError(f"{path} was not made from this image: delete it, or --overwrite")
        if not missing:
            return None
        pixels = decode(data)
        return _Image(name, source, resized(pixels, self.size) if self.size else pixels, missing)

    def _write(self, images: list[_Image], result: Extraction) -> None:
        palms = to_tensor([image.pixels for image in images])
        with self.turn:
            palms = palms.to(self.device)
            masks = pcem(palms, fraction=self.fraction, preset=self.preset)
            creases = masks.to(torch.uint8).mul_(255).cpu().numpy()[:, 0]
            if "energy" in self.ledgers:
                energy = crease_energy(palms, preset=self.preset).cpu().numpy()[:, 0]

        def encoded(kind: Kind, index: int) -> bytes:
            if kind == "energy":
                return encode(energy[index], ".tif")
            if kind == "overlay":
                return encode(overlay_creases(images[index].pixels, creases[index]))
            return encode(creases[index], line_art=True)

        for index, image in enumerate(images):
            try:
                for kind, output in image.missing.items():
                    self.ledgers[kind].write(output, encoded(kind, index), image.fingerprint)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                result.failed[image.name] = f"cannot write {error.filename}: {cause_of(error)}"
            else:
                result.written += 1


def _check_folders(inputs: Sequence[Path], folders: Sequence[Path]) -> None:
    for index, folder in enumerate(folders):
        if folder.suffix.lower() in SUFFIXES and not folder.exists():
            raise ValueError(f"{folder} names an image, but outputs go to a folder")
        outer = folder.resolve()
        for inner in (*inputs, *folders[:index], *folders[index + 1 :]):
            if inner.resolve().is_relative_to(outer):
                raise ValueError(f"the output folder {folder} must not be or contain {inner}")


def _inputs(source: Path, root: AnyPath | None, encoding: str, outputs: list[Path]) -> Listing:
    """Return the images to read, none of which an output can replace."""
    if listed := read_list(source, root, encoding, labelled=False):
        listing = listing_of(listed[0], (sample.name for sample in listed[1]))
        parents = sorted({os.path.dirname(name) for name in listing.images})
        _check_folders([source, *(listing.root / parent for parent in parents)], outputs)
        return listing
    _check_folders([source], outputs)
    # Outputs that lie inside the source, this run's or an earlier one's, are not input.
    listing = find_images(source, skip=lambda folder: (folder / LEDGER).exists())
    if not listing.images and not listing.unreadable:
        raise ValueError(f"no images in {source}")
    return listing


def extract_creases(
    source: AnyPath,
    destination: AnyPath,
    *,
    preset: Preset = "paper",
    fraction: float = 0.1,
    size: int | None = None,
    energy: AnyPath | None = None,
    overlay: AnyPath | None = None,
    overwrite: bool = False,
    root: AnyPath | None = None,
    encoding: str = "utf-8",
    device: str | torch.device = "cpu",
    progress: Progress | None = None,
) -> Extraction:
    """Write `pcem` of an image, or of each in a folder or a list, as PNGs that are 255 on creases.

    `size` resizes to a square first. `energy` and `overlay` are further folders, for float32 TIFFs
    of `crease_energy` and for pictures. A bad image is recorded in the result, not raised.
    `root` and `encoding` are a list file's, as for `find_palms`.
    """
    check_choice("preset", preset, PRESETS)
    fraction, device = checked_fraction(fraction), torch.device(device)
    size = None if size is None else checked_count("size", size, LARGEST_SIZE)
    asked: dict[Kind, AnyPath | None]
    asked = {"creases": destination, "energy": energy, "overlay": overlay}
    folders = {kind: Path(path) for kind, path in asked.items() if path is not None}
    listing = _inputs(Path(source), root, encoding, list(folders.values()))
    files = list(output_stems(listing.images, _SUFFIXES.values()).items())
    total = Extraction(skipped=listing.skipped, failed=dict(listing.unreadable))

    def collect(part: Extraction) -> None:
        total.written += part.written
        total.kept += part.kept
        total.failed |= part.failed
        if progress is not None:
            done = total.written + total.kept + len(total.failed) - len(listing.unreadable)
            progress(done, len(files))

    with contextlib.ExitStack() as stack:
        ledgers = {}
        for kind, path in folders.items():
            settings: dict[str, object] = {"output": kind, "preset": preset, "size": size}
            if kind != "energy":
                settings["fraction"] = fraction
            folder = stack.enter_context(output_folder(path, "extract", settings))
            ledgers[kind] = stack.enter_context(Ledger(folder))
        work = _Extractor(listing.root, ledgers, preset, fraction, size, device, overwrite)
        step = min(_FILES_A_JOB, len(files) // (4 * worker_count()) + 1)
        run_jobs(work, (files[at : at + step] for at in range(0, len(files), step)), collect)
    return total
