import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from fastpalm.cli.matchers import matcher_of
from fastpalm.cli.outputs import check_free
from fastpalm.cli.palm_sets import read_set
from fastpalm.cli.terminal import a_few, counted, progress_bar, say
from fastpalm.set_options import SetOptions

if TYPE_CHECKING:
    from fastpalm.data import PalmSet
    from fastpalm.metrics import Verification

_PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Args:
    """Score all pairs of a labelled set of palm crops, by the code matcher or a trained model."""

    source: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="SRC")]
    """A folder as it was downloaded, or a list file of paths and labels."""
    model: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """Score by this recognizer, not by the orientation-code matcher."""
    json: Path | None = None
    """Write the figures to this file, which `fastpalm compare` takes its thresholds from."""
    plot: Path | None = None
    """Draw the ROC and the scores in this PNG, SVG or PDF. By default a PNG beside the JSON."""
    far: tuple[float, ...] = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
    """The false accept rates to report."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""
    set: tyro.conf.OmitArgPrefixes[SetOptions] = field(default_factory=SetOptions)


def _trained(run: Path, palms: "PalmSet") -> list[str]:
    from fastpalm.runs.seen import trained_palms

    return trained_palms(run, palms)


def _show(title: str, result: "Verification") -> None:
    from fastpalm.metrics.reports import far_name

    say("")
    say(f"{title}: {result.genuine_pairs:,} genuine, {result.impostor_pairs:,} impostor")
    say(f"  EER {result.eer:.4%}, rank-1 {result.rank1:.2%}")
    say(f"  {'FAR':<8}{'TAR':<9}{'Missed':>9}  Threshold")
    for far, tar in result.tar.items():
        if tar is None:
            say(f"  {far_name(far):<8}none: it takes {1 / far:,.0f} impostor pairs")
        else:
            missed = round((1 - tar) * result.genuine_pairs)
            say(f"  {far_name(far):<8}{tar:<9.5f}{missed:>9,}  {result.thresholds[far]:.6f}")


def run(args: Args) -> int:
    picture = args.plot or (args.json and args.json.parent / f"{args.json.stem}.png")
    if picture and picture.suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot must end in {', '.join(_PICTURES)}, got {picture}")
    if picture and args.json and picture.resolve() == args.json.resolve():
        raise ValueError(f"{picture} cannot be both the JSON and the picture")

    from fastpalm.data.files import json_file, write_whole
    from fastpalm.metrics import evaluate, report
    from fastpalm.metrics.rates import checked_fars
    from fastpalm.metrics.reports import TITLE
    from fastpalm.ops.devices import pick_device

    fars, device = checked_fars(args.far), pick_device(args.device)
    matcher = matcher_of(args.model, device)
    for path in filter(None, (args.json, picture)):
        check_free(path, TITLE, "eval")
    palms = read_set(args.source, args.set, matcher.size)
    trained = _trained(args.model, palms) if args.model else []
    start = time.perf_counter()
    with progress_bar() as progress:
        result = evaluate(matcher, palms, fars, device=device, progress=progress)
    say(f"Scored by {matcher.name} on {device} in {time.perf_counter() - start:.1f} s")

    _show("All pairs", result)
    if result.across_captures:
        _show("Across captures", result.across_captures)
    say("")
    if trained:
        say(
            f"{args.model} was trained on {counted(len(trained), 'palm')} of these "
            f"({a_few(trained)}), which flatters its figures: --palms picks others"
        )
    if args.json:
        write_whole(args.json, json_file(report(matcher, palms, result, trained)))
        say(f"Wrote {args.json}")
    if picture:
        from fastpalm.metrics.plots import plot

        write_whole(picture, plot(result, picture.suffix[1:].lower()))
        say(f"Wrote {picture}")
    else:
        say("--json FILE saves these figures, with a picture of the ROC and the scores.")
    return 1 if palms.failed else 0
