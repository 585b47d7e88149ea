"""Remembers what each output was made from, so that a changed source is noticed."""

import contextlib
import json
import threading
import zlib
from typing import Self

from fastpalm.data.folders import LEDGER, OutputFolder


def fingerprint(data: bytes) -> str:
    """Unlike a time of modification, this survives a copy."""
    return f"{len(data)}:{zlib.crc32(data):08x}"


def _line(name: str, source: str) -> bytes:
    return json.dumps([name, source]).encode() + b"\n"


class Ledger:
    """Writes to a folder, and keeps there a line a file: its name and its source's fingerprint."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder
        self.sources: dict[str, str] = {}
        self._appending = threading.Lock()

    def __enter__(self) -> Self:
        if self.folder.holds(LEDGER):
            for line in (self.folder.root / LEDGER).read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a line that a full disk cut short
                    name, source = json.loads(line)
                    self.sources[name] = source
        self._rewrite()
        self._file = open(self.folder.root / LEDGER, "ab")
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._file.close()
        if kind is None:
            self._rewrite()

    def _rewrite(self) -> None:
        """Sorted, so that the bytes do not depend on the order of the work."""
        lines = (_line(*entry) for entry in sorted(self.sources.items()))
        self.folder.write(LEDGER, b"".join(lines))

    def write(self, name: str, data: bytes, source: str) -> None:
        """Write or replace a file. Killed at any point, the ledger is right about what exists."""
        if self.sources.get(name) != source:
            (self.folder.root / name).unlink(missing_ok=True)
            with self._appending:
                self._file.write(_line(name, source))
                self._file.flush()
            self.sources[name] = source
        self.folder.write(name, data)
