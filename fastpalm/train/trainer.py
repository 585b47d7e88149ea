"""Carries a plan out in a run folder: starts it, or resumes it."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from fastpalm.data.files import AnyPath
from fastpalm.data.folders import output_folder
from fastpalm.runs import Run, read_run
from fastpalm.runs.seen import record_seen
from fastpalm.runs.weights import MODEL, save_model
from fastpalm.train.checkpoints import load_checkpoint, progress_of
from fastpalm.train.loop import Saving, run_steps
from fastpalm.train.observer import Observer
from fastpalm.train.plans import Plan
from fastpalm.train.processes import Team, joined
from fastpalm.train.recipe import Preset
from fastpalm.train.sources import Reading, SetSource, Source, StreamSource
from fastpalm.train.stepper import Speed, reseed, tuned_for


@contextlib.contextmanager
def _held(folder: Path, plan: Plan, sources: Sequence[Source], steps: int) -> Iterator[None]:
    """Hold a folder that is new, or this run's. Only a run's length may change."""
    settings = asdict(plan.config) | {
        "data": [source.description for source in sources],
        "shares": plan.reading.shares,
        "init": plan.init and read_run(plan.init).digest,
    }
    settings |= {name: read_run(run).digest for name, run in plan.config.other_runs.items()}
    length = {"steps": steps, "epochs": settings.pop("epochs")}
    del settings["steps"]
    with output_folder(folder, f"train {plan.recipe}", settings, preset=plan.preset, **length):
        yield


@dataclass(frozen=True)
class Trainer:
    team: Team
    speed: Speed = field(default_factory=Speed)
    saving: Saving = field(default_factory=Saving)
    observer: Observer = field(default_factory=Observer)

    def run(self, plan: Plan, folder: Path) -> Run:
        team, observer = self.team, self.observer
        if plan.init is not None and read_run(plan.init).path.resolve() == folder.resolve():
            raise ValueError("--out must be another folder than --init, which stays as it is")
        sources = plan.sources(team, observer.progress)
        sets = [source.palms for source in sources if isinstance(source, SetSource)]
        for palms in sets:
            observer.loaded(palms)
        found = progress_of(folder) if folder.is_dir() else {}
        # Rounded up to whole shares once, so that other processes can take the run over.
        batch = found.get("batch", -(-plan.config.batch // team.size) * team.size)
        with tuned_for(team.device):
            stepper = plan.stepper(sources, team, self.speed, batch)
            steps = stepper.steps
            if found.get("step", 0) > steps:
                raise ValueError(f"{folder} has taken {found['step']:,} steps, more than {steps:,}")
            if not found and (folder / MODEL).exists():
                raise ValueError(f"{folder} has a model but no checkpoint: give it as --init")
            with _held(folder, plan, sources, steps) if team.leads else contextlib.nullcontext():
                team.opinions(0)
                start = progress_of(folder).get("step", 0)
                if len(set(team.opinions(start))) > 1:
                    raise ValueError(f"{folder} must be one folder that all machines share")
                if start:
                    load_checkpoint(folder, stepper)
                if start < steps:
                    earlier = self._earlier_runs(plan, type(stepper.recipe), folder)
                    observer.say(
                        f"{f'Resuming at step {start:,} of' if start else 'Training for'} "
                        f"{steps:,} steps of {batch:,} images: {plan.recipe} on {team.device}"
                        f"{f' x {team.size}' if team.size > 1 else ''}"
                    )
                    reseed(team.device, plan.config.seed, "prepare")
                    stepper.recipe.prepare(stepper.data, earlier)
                    run_steps(stepper, folder, start, self.saving, observer)
                else:
                    observer.say(f"{folder} has taken its {steps:,} steps")
                if team.leads:
                    parents = [x for s in sources if isinstance(s, StreamSource) for x in s.runs]
                    record_seen(
                        folder,
                        sets,
                        [*parents, *filter(None, [plan.init, *plan.config.other_runs.values()])],
                    )
                    save_model(folder, stepper.model, plan.recipe, plan.preset)
        team.opinions(0)
        return read_run(folder)

    def _earlier_runs(self, plan: Plan, kind: Any, folder: Path) -> dict[str, Path]:
        earlier = kind.earlier_runs(plan.config)
        for name, (recipe, config) in earlier.items():
            self.run(replace(plan, recipe=recipe, config=config, init=None), folder / name)
        return {name: folder / name for name in earlier}


def train(
    recipe: str,
    data: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    preset: Preset | None = None,
    init: AnyPath | None = None,
    reading: Reading | None = None,
    device: str | torch.device = "auto",
    speed: Speed | None = None,
    saving: Saving | None = None,
    observer: Observer | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe into the folder `out`, or resume it there. `settings` change the preset."""
    names = [data] if isinstance(data, (str, os.PathLike)) else list(data)
    plan = Plan.of(recipe, names, preset, init, reading).changed(**settings)
    with joined(device) as team:
        trainer = Trainer(team, speed or Speed(), saving or Saving(), observer or Observer())
        return trainer.run(plan, Path(out))
