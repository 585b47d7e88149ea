import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from fastpalm.cli.outputs import check_free
from fastpalm.cli.palm_sets import read_set
from fastpalm.cli.terminal import counted, progress_bar, say
from fastpalm.set_options import SetOptions

if TYPE_CHECKING:
    from fastpalm.metrics.assessment import Separation
    from fastpalm.metrics.nearness import Nearness, Pair

_PAIRS_SHOWN = 5
_FLAGGED_SHOWN = 20
_FEW_CAUGHT = 0.9


@dataclass(frozen=True)
class Args:
    """Measure generated palms: realism, how identities hold and differ, and nearness to real ones.

    The options of a set, such as --palms, are REAL's. FAKE's begin with --fake.
    """

    real: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="REAL")]
    """Real palms: those that the generator learned from, or held-out ones for realism."""
    generated: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="FAKE")]
    """Generated palms. In a flat folder each image is an identity."""
    model: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """Compare identities by this recognizer, not by the code matcher."""
    extractor: Literal["dinov2", "inception", "none"] = "dinov2"
    """Whose features the Frechet distance compares. inception gives FID, and none leaves it out."""
    weights: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """The extractor's weights, for a machine that cannot download them."""
    count: int = 10_000
    """The most images of a set that the Frechet distance takes. Nearness takes them all."""
    json: Path | None = None
    """Write the figures to this file, with every identity's nearest real image."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""
    set: tyro.conf.OmitArgPrefixes[SetOptions] = field(default_factory=SetOptions)
    fake: SetOptions = field(default_factory=SetOptions)


def _show_separation(name: str, found: "Separation") -> None:
    scores = (f"{x[0]:.3f} +- {x[1]:.3f}" if x else "none" for x in (found.genuine, found.impostor))
    eer = "none" if found.eer is None else f"{found.eer:.3%}"
    say(
        "  {:<11}{:>7,}{:>8,}  {:<17}{:<17}{}".format(name, found.palms, found.images, *scores, eer)
    )


def _in_words(pair: "Pair") -> str:
    return f"{pair.score:.3f}  {pair.image} and {pair.real_image}{' mirrored' * pair.mirrored}"


def _show_nearness(near: "Nearness") -> None:
    say("Nearest real image, as a median score")
    say(f"  {near.generated_median:.3f}  of a generated image")
    say(f"  {near.impostor_median:.3f}  of a real image, among other palms")
    if near.genuine_median is not None:
        say(f"  {near.genuine_median:.3f}  of a real image, within its own palm")
    say(f"Nearest two real palms: {_in_words(near.rivals)}")
    say(
        f"Flagged, above {near.threshold:.3f}: {len(near.flagged):,} of "
        f"{counted(len(near.nearest), 'generated palm')}; chance alone gives about "
        f"{near.by_chance:,.1f}"
    )
    if near.caught is None:
        say("  No real palm has two images to calibrate by: this may find only close copies")
    else:
        say(f"  This would flag {near.caught:.1%} of other photos of the real palms")
        if near.caught < _FEW_CAUGHT:
            say("  That is few: check that the nearest two real palms are not one")
    say("Nearest generated palms")
    for pair in near.nearest[: min(max(len(near.flagged), _PAIRS_SHOWN), _FLAGGED_SHOWN)]:
        say(f"  {_in_words(pair)}{'  FLAGGED' * (pair.score > near.threshold)}")
    if len(near.flagged) > _FLAGGED_SHOWN:
        say(f"  and {len(near.flagged) - _FLAGGED_SHOWN:,} more flagged, which --json lists")


def run(args: Args) -> int:
    if args.weights and args.extractor == "none":
        raise ValueError("--weights is for an extractor: leave out one of the two")
    if args.count < 2:
        raise ValueError(f"--count must be at least 2, got {args.count}")

    from fastpalm.cli.matchers import matcher_of
    from fastpalm.data.files import json_file, write_whole
    from fastpalm.metrics import Extractor, quality
    from fastpalm.metrics.assessment import TITLE
    from fastpalm.ops.devices import pick_device

    device = pick_device(args.device)
    matcher = matcher_of(args.model, device)
    if args.json:
        check_free(args.json, TITLE, "quality")
    extractor = None
    if args.extractor != "none":
        extractor = Extractor(args.extractor, weights=args.weights, device=device)
    real = read_set(args.real, args.set, matcher.size, labelled=False)
    generated = read_set(args.generated, args.fake, matcher.size, labelled=False)
    if args.model:
        from fastpalm.runs.seen import trained_palms

        if seen := trained_palms(args.model, real):
            known = f"{args.model} was trained on {counted(len(seen), 'real palm')} here"
            warnings.warn(f"{known}, which it tells apart unusually well", stacklevel=1)
    with progress_bar() as progress:
        found = quality(
            real, generated, matcher, extractor, count=args.count, device=device, progress=progress
        )

    say("")
    if realism := found.realism:
        say(
            f"Frechet distance {realism.distance:.1f} by {realism.extractor}, of "
            f"{realism.real_images:,} real and {realism.generated_images:,} generated images"
        )
        say("")
    say(f"Scores within each set, by {found.matcher}")
    say(f"  {'':<11}{'Palms':>7}{'Images':>8}  {'Genuine':<17}{'Impostor':<17}EER")
    _show_separation("Real", found.real)
    _show_separation("Generated", found.generated)
    say("")
    _show_nearness(found.nearness)
    if args.json:
        write_whole(args.json, json_file(found.report()))
        say(f"Wrote {args.json}")
    return 1 if real.failed or generated.failed else 0
