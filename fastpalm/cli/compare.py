from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from fastpalm.cli.matchers import matcher_of
from fastpalm.cli.terminal import say

_FAR = 1e-4


@dataclass(frozen=True)
class Args:
    """Score two palm crops, by the code matcher or a trained model: 1 is the most alike."""

    first: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="A")]
    """An image, cropped to the palm."""
    second: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="B")]
    """Another."""
    model: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """Score by this recognizer, not by the orientation-code matcher."""
    calibration: Path | None = None
    """Say whether they match, by the JSON that `fastpalm eval` wrote for images like these."""
    far: float | None = None
    """The false accept rate of that decision. By default 1e-4."""
    device: str = "cpu"
    """cpu, auto (a GPU where there is one), cuda, cuda:1..."""


def run(args: Args) -> int:
    if args.far is not None and args.calibration is None:
        raise ValueError("--far needs --calibration FILE, from `fastpalm eval SRC --json FILE`")

    from fastpalm.metrics import compare, read_threshold
    from fastpalm.metrics.reports import far_name
    from fastpalm.ops.devices import pick_device

    device, far = pick_device(args.device), _FAR if args.far is None else args.far
    matcher = matcher_of(args.model, device)
    score = compare(matcher, args.first, args.second, device=device)
    if args.calibration is None:
        say(f"{score:.6f}")
    else:
        threshold = read_threshold(args.calibration, matcher, far)
        verdict = "match" if score > threshold else "no match"
        say(f"{score:.6f} {verdict} at FAR {far_name(far)} (threshold {threshold:.6f})")
    return 0
