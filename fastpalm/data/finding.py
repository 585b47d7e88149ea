"""Finds the images in a folder as it was downloaded."""

import errno
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fastpalm.data.files import AnyPath, cause_of
from fastpalm.data.folders import MANIFEST, METRICS, SHEET

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".jp2", ".gif", ".avif"),
)


@dataclass(frozen=True)
class Listing:
    """What is under `root`, by relative names with forward slashes, in sorted order."""

    root: Path
    images: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # files and folders that are not input
    unreadable: dict[str, str] = field(default_factory=dict)  # name -> cause


def listing_of(root: Path, names: Iterable[str]) -> Listing:
    """List files by their names from `root`, or if any lies outside, from a folder above all."""
    typed, root = Path(os.path.abspath(root)), root.resolve()
    paths, missing = set(), {}
    for name in names:
        inside = Path(name).relative_to(typed) if Path(name).is_relative_to(typed) else name
        if os.path.exists(path := os.path.normpath(root / inside)):
            paths.add(path)
        else:  # it must not move the root, which would rename every output
            missing[name] = os.strerror(errno.ENOENT)
    above = Path(os.path.commonpath({os.path.dirname(path) for path in paths} or {str(root)}))
    root = root if above.is_relative_to(root) else above
    found = sorted(Path(path).relative_to(root).as_posix() for path in paths)
    return Listing(root, found, unreadable=missing)


def _is_run(folder: Path) -> bool:
    return all(os.path.isfile(os.path.join(folder, name)) for name in (METRICS, MANIFEST))


def find_images(source: AnyPath, *, skip: Callable[[Path], bool] | None = None) -> Listing:
    """List one image file, or those at any depth of a folder, less the subfolders to `skip`.

    Links are followed, except back to a folder on the way down. Hidden names and runs are skipped.
    """
    source = Path(source)
    if source.is_file():
        return Listing(source.parent, [source.name])
    if _is_run(source):
        raise ValueError(f"{source} is a training run: give images, such as `generate` writes")
    listing = Listing(source)

    def visit(prefix: str, ancestors: tuple[Path, ...]) -> None:
        with os.scandir(source / prefix) as scan:
            entries = {entry.name: entry for entry in scan}
        ours = (MANIFEST, SHEET) if MANIFEST in entries else ()
        for own_name, entry in sorted(entries.items()):
            name = prefix + own_name
            try:
                if own_name.startswith(".") or own_name in ("__MACOSX", *ours):
                    listing.skipped.append(name)
                elif entry.is_dir():
                    real = Path(entry.path).resolve()
                    if real in ancestors or _is_run(real) or (skip is not None and skip(real)):
                        listing.skipped.append(name)
                    else:
                        visit(f"{name}/", (*ancestors, real))
                elif entry.is_symlink() and not entry.is_file():
                    listing.unreadable[name] = "a link to no file or folder"
                elif entry.is_file() and own_name.lower().endswith(SUFFIXES):
                    listing.images.append(name)
                else:
                    listing.skipped.append(name)
            except OSError as error:
                listing.unreadable[name] = cause_of(error)

    visit("", (source.resolve(),))
    return listing
