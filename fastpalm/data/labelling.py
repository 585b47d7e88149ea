"""Finds a labelled set's files, and chooses among its palms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fastpalm.data.files import AnyPath
from fastpalm.data.finding import Listing, find_images
from fastpalm.data.layouts import Sample, by_layout, by_pattern
from fastpalm.data.lists import read_list


@dataclass(frozen=True)
class PalmFiles:
    """A labelled set before it is decoded, in the natural order of its palms and then names."""

    root: Path
    layout: str
    samples: list[Sample]
    skipped: list[str]  # not images
    unlabelled: list[str]  # images whose names do not fit the layout
    unreadable: dict[str, str]  # name -> cause


def _natural(text: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def in_natural_order(texts: Iterable[str | None]) -> list[str]:
    """Return each text once, with 2 before 10."""
    return sorted({text for text in texts if text is not None}, key=_natural)


def _positions(choice: str, count: int) -> set[int]:
    positions: set[int] = set()
    for part in choice.split(","):
        if not (span := re.fullmatch(r"\s*(\d+)\s*(-\s*(\d*)\s*)?", part)):
            raise ValueError(f"--palms must be like 1-40, 201- or 1-10,15, got {choice!r}")
        first, last = int(span[1]), int(span[3] or count if span[2] else span[1])
        if not 1 <= first <= last <= count:
            raise ValueError(f"--palms {part.strip()} is not a range within 1-{count}")
        positions.update(range(first - 1, last))
    return positions


def _chosen(samples: list[Sample], palms: str | None, band: str | None) -> list[Sample]:
    names = in_natural_order(sample.palm for sample in samples)
    positions = range(len(names)) if palms is None else _positions(palms, len(names))
    rank = {names[position]: position for position in positions}
    samples = [sample for sample in samples if sample.palm in rank]
    if band is not None:
        bands = ", ".join(in_natural_order(sample.band for sample in samples)) or "none"
        samples = [x for x in samples if x.band and x.band.casefold() == band.casefold()]
        if not samples:
            raise ValueError(f"--band {band} is not one of the set's: it has {bands}")
    return sorted(samples, key=lambda sample: (rank[sample.palm], _natural(sample.name)))


def find_palms(
    source: AnyPath,
    *,
    layout: str | None = None,
    pattern: str | None = None,
    palms: str | None = None,
    band: str | None = None,
    root: AnyPath | None = None,
    encoding: str = "utf-8",
    labelled: bool = True,
) -> PalmFiles:
    """Label the images of a folder or a list file. Where that takes a guess, raise ValueError.

    A folder has a `layout`, which is recognized by default, or a `pattern` with named groups.
    A list has an `encoding`, and paths that start from `root`, by default its own folder.
    `palms`, such as "1-40", picks identities by their position in natural order.
    Unless it must be `labelled`, each image whose palm is not told is a palm of its own.
    """
    source = Path(source)
    if listed := read_list(source, root, encoding, labelled or palms is not None):
        if layout or pattern:
            raise ValueError(f"{source} holds its own labels: leave out --layout and --pattern")
        listing, samples = Listing(listed[0]), listed[1]
        layout = "unlabelled" if all(x.palm == x.name for x in samples) else "list"
    elif source.is_file():
        raise ValueError(f"{source} is one image: give a folder of palms or a list file")
    else:
        if layout and pattern:
            raise ValueError("give --layout or --pattern, not both")
        listing = find_images(source)
        if not listing.images:
            raise ValueError(f"no images in {source}")
        if pattern is None:
            try:
                layout, samples = by_layout(listing, layout)
            except ValueError:
                if labelled or layout or palms or band:
                    raise
                layout, samples = "unlabelled", [Sample(name, name) for name in listing.images]
        else:
            layout, samples = "pattern", by_pattern(listing.images, pattern)
        if not samples:
            option = "--pattern" if pattern is not None else f"--layout {layout}"
            raise ValueError(f"{option} fits no name in {source}, such as {listing.images[0]}")
    known = {sample.name for sample in samples}
    unlabelled = [name for name in listing.images if name not in known]
    samples = _chosen(samples, palms, band)
    return PalmFiles(listing.root, layout, samples, listing.skipped, unlabelled, listing.unreadable)
