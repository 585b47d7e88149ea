from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from fastpalm.cli.terminal import say

_FAR = 1e-4


@dataclass(frozen=True)
class Args:
    """Score two palm crops with the orientation-code matcher: 1 is the most alike."""

    first: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="A")]
    """An image, cropped to the palm."""
    second: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="B")]
    """Another."""
    calibration: Path | None = None
    """Say whether they match, by the JSON that `fastpalm eval` wrote for images like these."""
    far: float | None = None
    """The false accept rate of that decision. By default 1e-4."""
    device: str = "cpu"
    """cpu, auto (a GPU where there is one), cuda, cuda:1..."""


def run(args: Args) -> int:
    if args.far is not None and args.calibration is None:
        raise ValueError("--far needs --calibration FILE, from `fastpalm eval SRC --json FILE`")

    from fastpalm.cli.devices import pick_device
    from fastpalm.metrics import CodeMatcher, compare, read_threshold
    from fastpalm.metrics.reports import far_name

    matcher, far = CodeMatcher(), _FAR if args.far is None else args.far
    score = compare(matcher, args.first, args.second, device=pick_device(args.device))
    if args.calibration is None:
        say(f"{score:.6f}")
    else:
        threshold = read_threshold(args.calibration, matcher, far)
        verdict = "match" if score > threshold else "no match"
        say(f"{score:.6f} {verdict} at FAR {far_name(far)} (threshold {threshold:.6f})")
    return 0
