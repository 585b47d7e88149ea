from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal

import tyro

from fastpalm.set_options import SetOptions
from fastpalm.speed_options import Speed


@dataclass(frozen=True)
class Args:
    """Do a paper's experiment on your palms, and write DIR/report.md. Run it again to resume.

    It trains on --palms, by default the first half: the generators, then recognizers on their
    images, on the real ones, and on both in turn. It tests on other palms.
    """

    paper: tyro.conf.Positional[Literal["pce-palm", "lsap-pv"]]
    """pce-palm is for palmprints, and lsap-pv for palm veins."""
    source: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="SRC")]
    """A labelled set of palm crops."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")]
    """A new or empty folder, or one that this command began."""
    preset: Literal["paper", "small"] = "paper"
    """paper needs GPUs; small runs on two CPU cores."""
    test_palms: str | None = None
    """The palms to test on, such as 201-400. By default all that are not trained on."""
    teachers: tuple[Literal["patterns", "pce-palm", "diffusion"], ...] = ()
    """The kinds of synthetic palm to compare. By default all that suit the paper."""
    ids: int | None = None
    """How many identities each of them has. By default the preset decides."""
    steps: int | None = None
    """Give every run this many steps, for a rehearsal."""
    batch: int | None = None
    """The most images a step of any run, where a preset's do not fit in memory."""
    seed: int = 0
    """Decides the first weights and all that is drawn."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""
    set: tyro.conf.OmitArgPrefixes[SetOptions] = field(default_factory=SetOptions)
    speed: tyro.conf.OmitArgPrefixes[Speed] = field(default_factory=Speed)


def run(args: Args) -> int:
    from fastpalm.cli.watching import watched
    from fastpalm.experiments import Design, run_experiment
    from fastpalm.experiments.report import table
    from fastpalm.experiments.running import REPORT

    design = Design(**{x.name: getattr(args, x.name) for x in fields(Design)})
    with watched() as watcher:
        scores = run_experiment(
            design,
            args.source,
            args.out,
            options=args.set,
            test_palms=args.test_palms,
            device=args.device,
            speed=args.speed,
            observer=watcher,
        )
        if scores:
            for line in ("", *table(scores), "", f"Wrote {args.out / REPORT}"):
                watcher.say(line)
    return 1 if watcher.failed else 0
