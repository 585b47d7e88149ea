"""Finds the stream that some runs make together, and writes it as a set."""

import pkgutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastpalm import __version__
from fastpalm.data.files import AnyPath, one_or_more
from fastpalm.data.folders import stored_settings
from fastpalm.data.sets import Writers, write_image_set
from fastpalm.data.workers import Progress
from fastpalm.generate.stream import Sampling, Stream
from fastpalm.runs import Run, load_model, read_run
from fastpalm.synth.arrays import Device

Runs = AnyPath | Sequence[AnyPath]

# Recipes in alphabetical order -> the stream and its options, imported only when asked for.
_GENERATORS = {
    ("pce-creases", "pce-texture"): ("pce:PceStream", "pce:PceSampling"),
    ("diffusion",): ("diffusion:DiffusionStream", "diffusion:DiffusionSampling"),
    ("palm-gan",): ("palm_gan:PalmGanStream", "stream:Sampling"),
}


def _matched(runs: Runs) -> tuple[list[tuple[AnyPath, Run]], type[Stream[Any]], type[Sampling]]:
    """Return the runs in the order that their stream takes them, its class, and its options'."""
    read = [(path, read_run(path)) for path in one_or_more(runs)]
    found = sorted(read, key=lambda pair: pair[1].recipe)
    recipes = tuple(run.recipe for _, run in found)
    if recipes not in _GENERATORS:
        given = ", ".join(f"{path} is a {run.recipe} run" for path, run in found) or "no runs"
        needed = "a pce-creases and a pce-texture run, or one diffusion run, or one palm-gan run"
        hint = " (vpem serves `fastpalm train diffusion --vpem`)" if "vpem" in recipes else ""
        raise ValueError(f"{given}: generating needs {needed}{hint}")
    stream, options = (pkgutil.resolve_name(f"{__package__}.{x}") for x in _GENERATORS[recipes])
    return found, stream, options


def sampling_of(runs: Runs) -> Sampling:
    """Return the default options of the generator that these runs make."""
    return _matched(runs)[2]()


def open_stream(
    runs: Runs, seed: int = 0, device: Device = "cpu", sampling: Sampling | None = None
) -> Stream[Any]:
    """Load PCE-Palm's two runs, in either order, or a diffusion run, or a Palm-GAN run.

    `sampling` is a `Sampling`, or that generator's subclass of it.
    """
    found, stream, options = _matched(runs)
    sampling = sampling or options()
    if type(sampling) not in (Sampling, options):
        raise ValueError(f"these runs take a {options.__name__}, not a {type(sampling).__name__}")
    models = (load_model(path, device) for path, _ in found)
    return stream(*models, seed=seed, sampling=options(**asdict(sampling)))  # type: ignore[call-arg]


def generate_set(
    destination: AnyPath,
    runs: Runs,
    *,
    ids: int,
    samples: int,
    seed: int = 0,
    device: Device = "cpu",
    sampling: Sampling | None = None,
    team: Writers | None = None,
    progress: Progress | None = None,
) -> int:
    """Write the images that `<id>/<sample>.png` lacks of a stream, and return how many.

    The processes of a `team` all make this call, and share the identities out.
    """
    stream = open_stream(runs, seed, device, sampling)
    stream.check_samples(samples)
    if stored := stored_settings(Path(destination)):
        stream.follow(stored)
    models = {run.recipe: run.digest for _, run in _matched(runs)[0]}
    return write_image_set(
        destination,
        stream,
        ids=ids,
        samples=samples,
        command="generate",
        settings={"models": models, "seed": seed, **stream.settings(), "version": __version__},
        batch=stream.batch,
        team=team,
        progress=progress,
    )
