"""`fastpalm train RECIPE`, whose options and their defaults are those of the recipe's preset."""

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from fastpalm.cli.parsing import UsageError, parse_with, split_at_equals, usage

RECIPES = {
    "recognizer": "ArcFace, with LFEB in front",
    "pce-creases": "PCE-Palm's stage 1: Bezier curves to crease maps",
    "pce-texture": "PCE-Palm's stage 2: crease maps to palms",
    "palm-gan": "Palm-GAN: palms from noise, without identities",
    "vpem": "LSAP-PV's extractor of vein patterns",
    "diffusion": "LSAP-PV's diffusion model, or Diff-Palm's",
}


@dataclass(frozen=True, kw_only=True)
class Args:
    """Train into RUN, or resume it when run again. Leaves RUN/model.safetensors."""

    data: Annotated[tyro.conf.UseAppendAction[list[list[str]]], tyro.conf.arg(metavar="SRC ...")]
    """Folders, list files, generator runs, synth:creases or synth:veins. Several mix."""
    out: Annotated[Path, tyro.conf.arg(metavar="RUN")]
    """A new or empty folder, or one that this command began."""
    preset: Literal["paper", "small"] | None = None
    """paper needs a GPU; small takes minutes on two cores. By default that of --init, or paper."""
    init: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """Start from this run's model, as in fine-tuning."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""


def _first_look(words: Sequence[str]) -> argparse.Namespace:
    """Read the few options that decide the defaults of the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--data", nargs="+", action="extend", default=[])
    for option in ("--preset", "--init", "--steps", "--epochs"):
        parser.add_argument(option)
    try:
        return parser.parse_known_args(split_at_equals("--data", words))[0]
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from None


def main(words: Sequence[str]) -> int:
    if not words or words[0] in ("-h", "--help"):
        line = "RECIPE --data SRC --out RUN [--preset small] [--steps N] ..."
        print(usage(line, "recipe", RECIPES, "fastpalm train"))
        return 0
    recipe, *words = words
    if recipe not in RECIPES:
        raise UsageError(f"no recipe {recipe!r}: choose from {', '.join(RECIPES)}")
    first = _first_look(words)

    from fastpalm.cli.watching import watched
    from fastpalm.runs.weights import MODEL
    from fastpalm.train import Reading, Saving, Speed
    from fastpalm.train.plans import Plan
    from fastpalm.train.processes import joined
    from fastpalm.train.trainer import Trainer

    plan = Plan.of(recipe, first.data, first.preset, first.init)
    groups = {"settings": plan.config, "reading": Reading(), "speed": Speed(), "saving": Saving()}
    args = parse_with(Args, words, f"fastpalm train {recipe}", **groups)
    settings = {field.name: getattr(args.settings, field.name) for field in fields(plan.config)}
    for name in ("steps", "epochs"):
        if getattr(first, name) is None:
            del settings[name]
    plan = replace(plan, reading=args.reading).changed(**settings)

    start = time.perf_counter()
    with watched() as watcher, joined(args.device) as team:
        run = Trainer(team, args.speed, args.saving, watcher).run(plan, args.out)
        watcher.say(f"Done in {time.perf_counter() - start:.0f} s: the model is {run.path / MODEL}")
    return 1 if watcher.failed else 0
