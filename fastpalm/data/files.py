"""Paths, and files that appear whole or not at all."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

AnyPath = str | os.PathLike[str]
PARTIAL = ".fastpalm-partial-"


def one_or_more(paths: AnyPath | Sequence[AnyPath]) -> list[AnyPath]:
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def json_file(value: Any) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def write_whole(
    path: Path, data: bytes, *, staging: Path | None = None, durable: bool = False
) -> None:
    """Write `data` to a hidden file in `staging`, by default beside `path`, then rename it.

    `durable` waits for the disk first, so that not even a power cut leaves part of a file.
    """
    partial = os.path.join(staging or path.parent, f"{PARTIAL}{os.urandom(8).hex()}")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
