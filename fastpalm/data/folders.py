"""Output folders: one writer at a time, and a manifest that keeps other settings out."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import filelock
import torch

from fastpalm import __version__
from fastpalm.data.files import PARTIAL, AnyPath, json_file, write_whole

FORMAT = 1
MANIFEST = "manifest.json"
SHEET = "contact-sheet.png"
METRICS = "metrics.jsonl"  # with a manifest, it marks a training run
LEDGER = ".fastpalm-sources"
_LOCK = ".fastpalm-lock"
_ADVICE = "choose a new or empty folder"
_NOT_CONTENT = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", MANIFEST, LEDGER, _LOCK)


@dataclass(frozen=True)
class OutputFolder:
    root: Path

    def holds(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self.root, name))

    def write(self, name: str, data: bytes) -> None:
        """Write or replace a file under its relative name. Threads may call this at once."""
        path = self.root / name
        if not os.path.isdir(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data, staging=self.root)


def _is_bare(root: Path) -> bool:
    with os.scandir(root) as entries:
        return all(e.name in _NOT_CONTENT or e.name.startswith(PARTIAL) for e in entries)


def stored_settings(root: Path) -> dict[str, Any]:
    """Return the format, command and settings of the work in a folder, if it holds any."""
    if not root.is_dir():
        return {}
    bare = _is_bare(root)
    if not (root / MANIFEST).exists():
        if not bare:
            raise ValueError(f"{root} holds files that fastpalm did not write: {_ADVICE}")
        return {}
    try:
        found = json.loads((root / MANIFEST).read_bytes())
        was = {"format": found["format"], "command": found["command"], **found["settings"]}
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{root / MANIFEST} is not a manifest of fastpalm's: {_ADVICE}") from None
    return {} if bare else was


def check_fits(root: Path, command: str, settings: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but this command's work with these settings."""
    wanted = {"format": FORMAT, "command": command, **json.loads(json.dumps(dict(settings)))}
    if was := stored_settings(root):
        for key in (*wanted, *was):
            if (pair := (was.get(key), wanted.get(key)))[0] != pair[1]:
                then, now = ("unset" if x is None else repr(x) for x in pair)
                raise ValueError(f"{root} was made with {key} {then}, not {now}: {_ADVICE}")


@contextlib.contextmanager
def output_folder(
    path: AnyPath, command: str, settings: Mapping[str, Any], **notes: Any
) -> Iterator[OutputFolder]:
    """Hold a folder that is new, empty, or begun by the same command with the same settings.

    `settings` are all that decide the files' content. `notes` are recorded but may differ.
    """
    root = Path(path)
    if root.exists() and not root.is_dir():
        raise ValueError(f"{root} is a file, not a folder")
    identity = {"format": FORMAT, "command": command}
    versions = {"fastpalm": __version__, "torch": torch.__version__, "opencv": cv2.__version__}
    manifest = {**identity, "settings": dict(settings), **notes, "versions": versions}
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(root / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another run is writing to {root}") from None
    with lock:
        try:
            check_fits(root, command, settings)
            if _is_bare(root):  # emptied by hand, or begun by a run that wrote nothing
                (root / LEDGER).unlink(missing_ok=True)
            for litter in root.glob(f"{PARTIAL}*"):  # of a run that was killed
                litter.unlink()
            folder = OutputFolder(root)
            folder.write(MANIFEST, json_file(manifest))
            yield folder
        finally:
            with contextlib.suppress(OSError):
                (root / _LOCK).unlink()
