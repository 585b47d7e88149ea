"""The files that a command writes beside what it prints."""

import os
from pathlib import Path

_LARGEST_OUTPUT = 2**26  # bytes. A larger file is not ours


def check_free(path: Path, mark: str, command: str) -> None:
    """Refuse before the work a file that cannot be written, or that is not an earlier output."""
    if os.path.lexists(path):
        small = path.is_file() and not path.is_symlink() and path.stat().st_size < _LARGEST_OUTPUT
        if not small or ((data := path.read_bytes()) and mark.encode() not in data):
            raise ValueError(f"{path} was not written by `fastpalm {command}`: choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"cannot write to {path.parent}")
