"""The files that a command writes: whether it may, and what it says of them."""

import mmap
import os
from pathlib import Path

from fastpalm.cli.terminal import counted, say

_LARGEST_OUTPUT = 2**31  # bytes. A larger file is not ours


def _is_ours_or_empty(path: Path, mark: str) -> bool:
    if not path.is_file() or path.is_symlink() or (size := path.stat().st_size) > _LARGEST_OUTPUT:
        return False
    if not size:
        return True
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(mark.encode()) >= 0


def check_free(path: Path, mark: str, command: str) -> None:
    """Refuse before the work a file that cannot be written, or that is not an earlier output."""
    if os.path.lexists(path) and not _is_ours_or_empty(path, mark):
        raise ValueError(f"{path} was not written by `fastpalm {command}`: choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"cannot write to {path.parent}")


def say_written(written: int, total: int, destination: Path, seconds: float) -> None:
    """Tell how much of a set of `total` images was new."""
    where = f"{destination} in {seconds:.1f} s"
    say(f"Wrote {counted(written, 'image')} to {where}; {total - written:,} there already")
