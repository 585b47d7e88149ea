import functools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from fastpalm import __version__
from fastpalm.cli.outputs import say_written
from fastpalm.cli.terminal import progress_bar


@dataclass(frozen=True)
class Args:
    """Write patterns of new identities as DST/<id>/<sample>.png, and a contact sheet.

    Run it again to finish what is missing, or with more ids or samples to extend the set.
    """

    kind: tyro.conf.Positional[Literal["creases", "veins"]]
    """The kind of pattern."""
    destination: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DST")]
    """A new or empty folder, or one that this command began."""
    ids: int
    """How many identities."""
    samples: int
    """How many images of each."""
    seed: int = 0
    """Another seed gives other identities."""
    size: int = 256
    """An image's side in pixels."""
    family: Literal["bezier", "polynomial"] | None = None
    """For creases: PCE-Palm's Bezier curves, the default, or Diff-Palm's polynomials."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""


def run(args: Args) -> int:
    creases = args.kind == "creases"
    if args.family and not creases:
        raise ValueError("--family is for creases only")

    from fastpalm.data import write_image_set
    from fastpalm.data.images import LARGEST_SIZE
    from fastpalm.ops.checks import checked_count
    from fastpalm.ops.devices import pick_device
    from fastpalm.synth import crease_patterns, vein_patterns

    size = checked_count("size", args.size, LARGEST_SIZE)
    options: dict[str, Any] = {"seed": args.seed, "size": size}
    if creases:
        options["family"] = args.family or "bezier"
    patterns = crease_patterns if creases else vein_patterns
    device, start = pick_device(args.device), time.perf_counter()
    with progress_bar() as progress:
        written = write_image_set(
            args.destination,
            functools.partial(patterns, **options, device=device),
            ids=args.ids,
            samples=args.samples,
            command=f"synth {args.kind}",
            settings={**options, "version": __version__},  # another may draw other identities
            line_art=True,
            progress=progress,
        )
    say_written(written, args.ids * args.samples, args.destination, time.perf_counter() - start)
    return 0
