import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from fastpalm.cli.terminal import a_few, complain, counted, progress_bar, say


@dataclass(frozen=True)
class Args:
    """Write the crease map of every image, white on black, under the same relative name.

    Run it again to finish what is missing.
    """

    source: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="SRC")]
    """A folder of palm images, at any depth; a list file; or one image."""
    destination: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DST")]
    """A new or empty folder, or one that this command began."""
    preset: Literal["paper", "release-loss", "release-labels"] = "paper"
    """The blur and the bank of line filters."""
    fraction: float = 0.1
    """The share of each image's pixels to mark."""
    size: int | None = None
    """Resize each image to this square first. The presets are meant for 256."""
    energy: Path | None = None
    """Also write the crease energy, as float32 TIFFs, to this folder."""
    overlay: Path | None = None
    """Also write pictures of the creases over the palm to this folder."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Make every output again, replacing those that exist."""
    root: Path | None = None
    """The folder that a list file's paths start from. By default its own."""
    encoding: str = "utf-8"
    """A list file's encoding."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""


def run(args: Args) -> int:
    from fastpalm.data import extract_creases
    from fastpalm.ops.backends import auto_backend
    from fastpalm.ops.devices import pick_device

    device, start = pick_device(args.device), time.perf_counter()
    with progress_bar() as progress:
        options: dict[str, Any] = {**vars(args), "device": device}
        result = extract_creases(**options, progress=progress)
    seconds = time.perf_counter() - start

    for name, cause in result.failed.items():
        complain(f"{name}: {cause}")
    if skipped := result.skipped:
        say(f"Skipped {len(skipped):,}, as not input: {a_few(skipped)}")
    say(
        f"Wrote {counted(result.written, 'crease map')} to {args.destination} in {seconds:.1f} s "
        f"({auto_backend(device)} backend); {result.kept:,} there already, "
        f"{len(result.failed):,} failed"
    )
    return 1 if result.failed else 0
