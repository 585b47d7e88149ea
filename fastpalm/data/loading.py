"""Decodes a labelled set once, into one tensor."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fastpalm.data.depths import at_own_white, check_greys
from fastpalm.data.files import cause_of
from fastpalm.data.images import LARGEST_SIZE, Pixels, decode, read_encoded, resized, to_tensor
from fastpalm.data.labelling import PalmFiles, in_natural_order
from fastpalm.data.layouts import Sample
from fastpalm.data.workers import Progress, run_jobs
from fastpalm.ops.checks import checked_count

_FILES_A_JOB = 64
_Read = tuple[str, tuple[int, int], int | None, Pixels] | str  # digest, shape, white; or why not


@dataclass(frozen=True)
class PalmSet:
    files: PalmFiles
    samples: list[Sample]  # those that could be read, one for each image
    images: Tensor  # (N, C, size, size) uint8; float32 in [0, 1] if a file has more than 8 bits
    labels: Tensor  # (N,) int64, positions in `palms`
    captures: Tensor | None  # (N,) int64, where every image has one
    palms: list[str]
    shapes: Counter[tuple[int, int]]  # (height, width) of the files
    duplicates: list[list[str]]  # groups of byte-identical files under more than one label
    repeats: list[list[str]]  # the same, under one label
    failed: dict[str, str]  # name -> cause
    digests: list[str]  # of each image's file
    whites: Sequence[int] = ()  # the levels taken for white, where a file's type says another


def _numbered(texts: Sequence[str | None]) -> tuple[list[str], Tensor]:
    names = in_natural_order(texts)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return names, torch.tensor([numbers[text] for text in texts])


def _check_room(count: int, size: int) -> None:
    """Refuse now what the system would kill after minutes of decoding."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if (needed := count * size**2) > memory:
            raise ValueError(
                f"{count:,} images of {size}x{size} take {needed / 2**30:,.0f} GiB, more than this "
                f"machine's {memory / 2**30:,.0f}: choose fewer with --palms, or a smaller size"
            )


def load_palms(
    files: PalmFiles, size: int = 128, *, colour: bool = False, progress: Progress | None = None
) -> PalmSet:
    """Read a set, each image resized to size x size. A bad file is recorded, not raised.

    Images have one channel; with `colour`, three if any of them is not grey.
    """
    size, total = checked_count("size", size, LARGEST_SIZE), len(files.samples)
    _check_room(total, size)
    images = torch.empty(total, 1, size, size, dtype=torch.uint8)
    samples: list[Sample] = []
    digests: list[str] = []
    whites: set[int | None] = set()
    shapes: Counter[tuple[int, int]] = Counter()
    copies: dict[str, list[Sample]] = defaultdict(list)
    failed = dict(files.unreadable)

    def read(sample: Sample) -> _Read:
        try:
            data = read_encoded(files.root / sample.name)
            pixels = decode(data, colour=colour)
            if colour and (pixels[..., 1:] == pixels[..., :1]).all():
                pixels = pixels[..., 0]
            digest = hashlib.sha256(data).hexdigest()[:24]
            pixels, white = at_own_white(pixels)
            return digest, pixels.shape[:2], white, resized(pixels, size)
        except (OSError, ValueError) as error:
            return cause_of(error)

    def collect(results: list[tuple[int, _Read]]) -> None:
        nonlocal images
        for index, result in results:
            sample = files.samples[index]
            if isinstance(result, str):
                failed[sample.name] = result
                continue
            digest, shape, white, pixels = result
            image = to_tensor([pixels])[0]
            if len(image) > images.shape[1]:
                images = images.repeat(1, 3, 1, 1)
            if image.dtype != images.dtype == torch.uint8:
                images = images / 255
            images[len(samples)] = image if image.dtype == images.dtype else image / 255
            samples.append(sample)
            digests.append(digest)
            whites.add(white)
            copies[digest].append(sample)
            shapes[shape] += 1
        if progress is not None:
            progress(index + 1, total)

    jobs = (range(at, min(at + _FILES_A_JOB, total)) for at in range(0, total, _FILES_A_JOB))
    run_jobs(lambda job: [(index, read(files.samples[index])) for index in job], jobs, collect)
    if not samples:
        name = files.samples[0].name
        raise ValueError(f"no image in {files.root} can be read; {name}: {failed[name]}")

    palms, labels = _numbered([sample.palm for sample in samples])
    visits = [sample.capture for sample in samples]
    captures = None if None in visits else _numbered(visits)[1]
    duplicates: list[list[str]] = []
    repeats: list[list[str]] = []
    for group in copies.values():
        if len(group) > 1:
            alike = all(sample.palm == group[0].palm for sample in group)
            (repeats if alike else duplicates).append([sample.name for sample in group])
    images = images[: len(samples)]
    check_greys(images)
    return PalmSet(
        files,
        samples,
        images,
        labels,
        captures,
        palms,
        shapes,
        duplicates,
        repeats,
        failed,
        digests,
        sorted(filter(None, whites)),
    )
