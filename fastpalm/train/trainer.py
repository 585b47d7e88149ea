"""Carries a plan out in a run folder: starts it, or resumes it."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from fastpalm.data.files import AnyPath, one_or_more
from fastpalm.data.folders import check_fits, output_folder
from fastpalm.runs import Run, read_run
from fastpalm.runs.seen import record_seen
from fastpalm.runs.weights import MODEL, save_model
from fastpalm.speed_options import Speed
from fastpalm.train.catalogue import recipe_named
from fastpalm.train.checkpoints import load_checkpoint, progress_of
from fastpalm.train.loop import Saving, run_steps
from fastpalm.train.observer import Observer
from fastpalm.train.plans import Plan
from fastpalm.train.processes import Team, joined
from fastpalm.train.reading import Reading
from fastpalm.train.recipe import Preset
from fastpalm.train.sources import SetSource, Source
from fastpalm.train.stepper import Stepper, reseed, tuned_for


def check_outside(folder: Path, data: Sequence[AnyPath]) -> None:
    for name in data:
        if Path(name).is_dir() and folder.resolve().is_relative_to(Path(name).resolve()):
            raise ValueError(f"--out must lie outside {name}, or its pictures would become data")


def _settings(plan: Plan, sources: Sequence[Source]) -> dict[str, Any]:
    """Return what must stay as it is for a run to resume: all but its length."""
    settings = asdict(plan.config) | {
        "data": [source.description for source in sources],
        "shares": plan.reading.shares,
        "init": plan.init and read_run(plan.init).digest,
    }
    settings |= {name: read_run(run).digest for name, run in plan.config.other_runs.items()}
    del settings["steps"], settings["epochs"]
    return settings


@dataclass(frozen=True)
class Trainer:
    team: Team
    speed: Speed = field(default_factory=Speed)
    saving: Saving = field(default_factory=Saving)
    observer: Observer = field(default_factory=Observer)

    def run(self, plan: Plan, folder: Path) -> Run:
        team = self.team
        check_outside(folder, plan.data)
        if plan.init is not None and read_run(plan.init).path.resolve() == folder.resolve():
            raise ValueError("--out must be another folder than --init, which stays as it is")
        sources = plan.sources(team, self.observer.progress)
        sets = [source.palms for source in sources if isinstance(source, SetSource)]
        # Where there are earlier runs, those use the data and tell of it.
        for palms in [] if recipe_named(plan.recipe).earlier_runs(plan.config) else sets:
            self.observer.loaded(palms)
        found, command = progress_of(folder), f"train {plan.recipe}"
        settings = _settings(plan, sources)
        # Rounded up to whole shares once, so that other processes can take the run over.
        batch = found.get("batch", -(-plan.config.batch // team.size) * team.size)
        with tuned_for(team.device):
            stepper = plan.stepper(sources, team, self.speed, batch)
            steps, pruned = stepper.steps, not found and (folder / MODEL).exists()
            if found.get("step", 0) > steps:
                check_fits(folder, command, settings)  # other data gives another length
                raise ValueError(f"{folder} has taken {found['step']:,} steps, more than {steps:,}")
            if pruned and read_run(folder).steps != steps:
                raise ValueError(f"{folder} has a model but no checkpoint: give it as --init")
            notes = {"preset": plan.preset, "steps": steps, "epochs": plan.config.epochs}
            held = output_folder(folder, command, settings, **notes)
            with held if team.leads else contextlib.nullcontext():
                team.opinions(0)
                if not pruned:
                    self._finish(plan, folder, stepper)
                if team.leads and not pruned:
                    record_seen(folder, sets, plan.parents)
                    save_model(folder, stepper.model, plan.recipe, plan.preset, steps)
        team.opinions(0)
        return read_run(folder)

    def _finish(self, plan: Plan, folder: Path, stepper: Stepper) -> None:
        """Bring the stepper to its last step."""
        team, steps, start = self.team, stepper.steps, progress_of(folder).get("step", 0)
        if len(set(team.opinions(start))) > 1:
            raise ValueError(f"{folder} must be one folder that all machines share")
        if start:
            load_checkpoint(folder, stepper)
        if start == steps:
            self.observer.say(f"{folder} has taken its {steps:,} steps")
            return
        if plan.preset == "paper" and team.device.type == "cpu":
            self.observer.say("The paper preset is for GPUs: --preset small takes minutes on a CPU")
        earlier = stepper.recipe.earlier_runs(plan.config)
        for name, (recipe, config) in earlier.items():
            if not (start and (folder / name / MODEL).exists()):  # once in use, it stays as it is
                self.observer.say(f"First its {name}, and then {plan.recipe} itself")
                self.run(replace(plan, recipe=recipe, config=config, init=None), folder / name)
        self.observer.say(
            f"{f'Resuming at step {start:,} of' if start else 'Training for'} {steps:,} steps at "
            f"batch {stepper.recipe.config.batch:,}: {plan.recipe} on {team.device}"
            f"{f' x {team.size}' if team.size > 1 else ''}"
        )
        reseed(team.device, plan.config.seed, "prepare")
        stepper.recipe.prepare(stepper.data, {name: folder / name for name in earlier})
        run_steps(stepper, folder, start, self.saving, self.observer)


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
    plan = Plan.of(recipe, one_or_more(data), preset, init, reading).changed(**settings)
    with joined(device) as team:
        trainer = Trainer(team, speed or Speed(), saving or Saving(), observer or Observer())
        return trainer.run(plan, Path(out))
