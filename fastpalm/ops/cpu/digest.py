"""Tells a build of the C++ core from a stale one. setup.py runs this file too."""

import hashlib
from pathlib import Path


def source_digest(csrc: Path) -> str:
    sources = sorted([*csrc.glob("*.cpp"), *csrc.glob("*.h")])
    return hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).hexdigest()
