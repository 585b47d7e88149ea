"""How to read a labelled set. Apart from the loader, so that a command's help needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Layout = Literal[
    "folders", "tongji", "polyu", "polyu-ms", "iitd", "casia", "casia-ms", "mpd", "vera"
]


@dataclass(frozen=True)
class SetOptions:
    """How to read the set."""

    layout: Layout | None = None
    """How a folder's names tell the palms. By default it is recognized."""
    pattern: str | None = None
    """Or a regular expression, with named groups: palm, or subject and hand; capture; band."""
    palms: str | None = None
    """Only these identities, by position in natural order: 1-40, 201- or 1-10,15."""
    band: str | None = None
    """Only this band of a multispectral set."""
    root: Path | None = None
    """The folder that a list file's paths start from. By default its own."""
    encoding: str = "utf-8"
    """A list file's encoding."""
