"""`fastpalm generate`, which has further options for each kind of generator."""

import argparse
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from fastpalm.cli.outputs import say_written
from fastpalm.cli.parsing import parse, parse_with, split_at_equals
from fastpalm.cli.terminal import progress_bar

_PROGRAM = "fastpalm generate"


@dataclass(frozen=True)
class Args:
    """Write realistic images of new identities as DST/<id>/<sample>.png, and a contact sheet.

    Run it again to finish what is missing, or with more ids or samples to extend the set.
    Under torchrun the processes share the identities out.
    With --runs, --help also lists the options of that generator.
    """

    destination: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DST")]
    """A new or empty folder, or one that this command began."""
    runs: Annotated[tyro.conf.UseAppendAction[list[list[str]]], tyro.conf.arg(metavar="RUN ...")]
    """A pce-creases and a pce-texture run, or a diffusion run, or a palm-gan run."""
    ids: int
    """How many identities."""
    samples: int
    """How many images of each. Palm-GAN makes only one."""
    seed: int = 0
    """Another seed gives other identities."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""


def main(words: Sequence[str]) -> int:
    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--runs", nargs="*", action="extend", default=[])
    if not (runs := first.parse_known_args(split_at_equals("--runs", words))[0].runs):
        parse(Args, words, _PROGRAM)  # which gives the help, or names what is missing

    from fastpalm.generate import generate_set, sampling_of
    from fastpalm.train.processes import joined

    args = parse_with(Args, words, _PROGRAM, sampling=sampling_of(runs))

    start = time.perf_counter()
    with joined(args.device) as team, progress_bar() if team.leads else nullcontext() as progress:
        written = generate_set(
            args.destination,
            runs,
            ids=args.ids,
            samples=args.samples,
            seed=args.seed,
            device=team.device,
            sampling=args.sampling,
            team=team,
            progress=progress,
        )
    if team.leads:
        say_written(written, args.ids * args.samples, args.destination, time.perf_counter() - start)
    return 0
