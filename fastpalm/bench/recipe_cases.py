"""A whole training step, and generation, beside the same networks run the plain ways."""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor

from fastpalm.bench.case import Call, Case, Contender, Trial, relative_error
from fastpalm.bench.results import BASELINE
from fastpalm.ops.backends import reference_ops
from fastpalm.ops.devices import pick_device
from fastpalm.speed_options import Precision

if TYPE_CHECKING:  # the training stack is an extra, which the cases of the ops do without
    from fastpalm.speed_options import Speed
    from fastpalm.train.plans import Plan
    from fastpalm.train.stepper import Stepper

_OURS, _COMPILED = "fastpalm", "bfloat16 + compile"
_DIFFUSION_BATCH = 32
_PALMS, _SHOTS = 64, 4
_GPU_WARM_UP = 5  # steps, past the one that a graph records
_STEPS = 10**4  # of the schedule, of which only the start is taken


def untrained_run(plan: "Plan", folder: Path) -> Path:
    """Write a run with its first weights, which cost as much to use as trained ones."""
    from fastpalm.runs.weights import save_model
    from fastpalm.train import Speed

    folder.mkdir()
    stepper = ready_stepper(plan, torch.device("cpu"), Speed(), folder)
    save_model(folder, stepper.model, plan.recipe, plan.preset, 0)
    return folder


def ready_stepper(plan: "Plan", device: torch.device, speed: "Speed", scratch: Path) -> "Stepper":
    """Return a recipe before its first step. The runs that it builds on are untrained."""
    from fastpalm.train.processes import Team

    team = Team(device)
    stepper = plan.stepper(plan.sources(team), team, speed, plan.config.batch)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        earlier = {
            name: untrained_run(replace(plan, recipe=recipe, config=config), Path(folder, name))
            for name, (recipe, config) in stepper.recipe.earlier_runs(plan.config).items()
        }
        stepper.recipe.prepare(stepper.data, earlier)
    return stepper


@functools.cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    """Return a folder that lasts as long as the process, with a set of stand-in palms."""
    from fastpalm.data import write_image_set
    from fastpalm.synth import crease_palms

    folder, draw = tempfile.TemporaryDirectory(), functools.partial(crease_palms, size=128)
    palms = Path(folder.name, "palms")
    write_image_set(palms, draw, ids=_PALMS, samples=_SHOTS, command="bench", settings={})
    return folder


@dataclass(frozen=True, kw_only=True)
class NetworkCase(Case):
    preset: Literal["paper", "small"]

    def plan(self, recipe: str) -> "Plan":
        from fastpalm.train.plans import Plan

        palms = Path(_scratch().name, "palms")
        return Plan.of(recipe, [palms], self.preset).changed(steps=_STEPS)

    def contender_names(self) -> list[str]:
        return [_OURS, BASELINE, _COMPILED]

    def started(self, name: str) -> Callable[[], Tensor]:
        """Return what one contender does in a call. Its first result is the one that is checked."""
        raise NotImplementedError

    def trial(self) -> Trial:
        from fastpalm.train.stepper import tuned_for

        device = torch.device(self.device)

        @functools.cache
        def prepare(name: str) -> Call:
            ops = contextlib.nullcontext if name == _OURS else reference_ops
            with ops(), tuned_for(device):
                work = self.started(name)
            first: list[Tensor] = []

            def call() -> Sequence[Tensor]:
                with ops(), tuned_for(device):
                    if not first:
                        first.append(work().clone())
                        for _ in range(_GPU_WARM_UP * (device.type == "cuda")):
                            work()
                    else:
                        work()
                return first

            return call

        def error(_contender: Contender, found: Sequence[Tensor]) -> float:
            return relative_error(found[0], prepare(BASELINE)()[0])

        # Rounding differs, and a compiled network draws other dropout and noise.
        contenders = [
            Contender(
                name,
                functools.partial(prepare, name),
                tolerance=0.15,
                ours=name == _OURS,
                compiles=name == _COMPILED or (name == _OURS and device.type == "cuda"),
            )
            for name in self.contender_names()
        ]
        return Trial(contenders, error)


@dataclass(frozen=True, kw_only=True)
class StepCase(NetworkCase):
    """A step as `fastpalm train` takes it, with its data. The peers keep its fused optimizers."""

    recipe: str
    batch: int = 0  # the preset's, but at most what one of the papers' GPUs took

    def _plan(self) -> "Plan":
        plan = self.plan(self.recipe)
        most = _DIFFUSION_BATCH if self.recipe == "diffusion" else plan.config.batch
        return plan.changed(batch=self.batch or min(plan.config.batch, most))

    def trial(self) -> Trial:
        return replace(super().trial(), batch=self._plan().config.batch)

    def started(self, name: str) -> Callable[[], Tensor]:
        from fastpalm.train import Speed

        speed = {
            _OURS: Speed(),
            BASELINE: Speed("float32", compile=False, graphs=False),
            _COMPILED: Speed("bfloat16", compile=True, graphs=False),
        }[name]
        plan, scratch = self._plan(), Path(_scratch().name)
        stepper = ready_stepper(plan, pick_device(self.device), speed, scratch)
        steps = itertools.cycle(range(_STEPS))
        return lambda: stepper(next(steps))[1]


@dataclass(frozen=True, kw_only=True)
class GenerationCase(NetworkCase):
    """A stream's images of new identities, as tensors."""

    recipes: tuple[str, ...]
    samples: int  # an identity

    def started(self, name: str) -> Callable[[], Tensor]:
        from fastpalm.generate import open_stream, sampling_of

        with tempfile.TemporaryDirectory() as folder:
            runs = [untrained_run(self.plan(x), Path(folder, x)) for x in self.recipes]
            sampling = sampling_of(runs)
            if name != _OURS:
                precision: Precision = "float32" if name == BASELINE else "bfloat16"
                sampling = replace(sampling, precision=precision, compile=name == _COMPILED)
            stream = open_stream(runs, device=self.device, sampling=sampling)
        starts = itertools.count(0, self.batch)
        return lambda: stream(*np.divmod(next(starts) + np.arange(self.batch), self.samples))
