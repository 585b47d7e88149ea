"""The one training loop."""

import copy
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from fastpalm.ops.checks import checked_count
from fastpalm.train.checkpoints import save_checkpoint
from fastpalm.train.logs import Logs
from fastpalm.train.observer import Observer
from fastpalm.train.recipe import MOST_STEPS
from fastpalm.train.stepper import Stepper

_SHEETS = 5  # a run
_WORK_A_SAVE = 20  # times as long as the last save took, so that a slow disk costs little


@dataclass(frozen=True)
class Saving:
    """How often a run writes. These may change when it resumes."""

    log_every: int | None = None
    """Steps between looks at the losses. By default 20 on a CPU and 100 on a GPU."""
    checkpoint_seconds: float = 30.0
    """The time between checkpoints, which are taken at such a look. 0 takes one at each."""

    def __post_init__(self) -> None:
        if self.log_every is not None:
            checked_count("log_every", self.log_every, MOST_STEPS)
        if not self.checkpoint_seconds >= 0:
            raise ValueError(f"checkpoint_seconds must be 0 or more, got {self.checkpoint_seconds}")


def _means(stepper: Stepper, names: list[str], rows: list[Tensor], done: int) -> dict[str, float]:
    """Read the last steps' losses back, and raise at the first that is not finite."""
    losses = torch.stack(rows)
    stepper.team.average([losses])
    losses = losses.cpu()
    for row, column in (~losses.isfinite()).nonzero()[:1].tolist():
        step, value = done - len(rows) + row + 1, float(losses[row, column])
        raise FloatingPointError(f"the loss {names[column]!r} is {value} at step {step:,}")
    return dict(zip(names, losses.mean(0).tolist(), strict=True))


@torch.no_grad()
def _sheet(stepper: Stepper) -> Tensor | None:
    """Show the first batch each time, so that sheets compare."""
    model = copy.deepcopy(stepper.model).eval()  # uncompiled, and nothing that a graph points to
    with stepper.autocast():
        tiles: Tensor | None = stepper.recipe.sheet(model, stepper.batch_of(0))
    return tiles


def run_steps(
    stepper: Stepper, folder: Path, start: int, saving: Saving, observer: Observer
) -> None:
    """Train from step `start` to the last, and leave a checkpoint of that."""
    team, steps, kept = stepper.team, stepper.steps, start
    every = saving.log_every or (100 if team.device.type == "cuda" else 20)
    logs: Logs | None = None  # opened late: a run that fails at once leaves its folder free
    looked = time.monotonic()
    due = looked + saving.checkpoint_seconds
    rows: list[Tensor] = []
    try:
        for done in range(start + 1, steps + 1):
            names, losses = stepper(done - 1)
            rows.append(losses)
            observer.progress(done, steps)
            if done % every and done < steps:
                continue
            means = _means(stepper, names, rows, done)
            observer.losses(means)
            if team.leads:
                logs = logs or Logs(folder, start)
                images = len(rows) * stepper.data.share * team.size
                pace = {"images_per_second": images / (time.monotonic() - looked)}
                logs.scalars(done, means | pace | {"rate": stepper.recipe.rate(done - 1, steps)})
                next_part = done * _SHEETS // steps > (done - len(rows)) * _SHEETS // steps
                if next_part and (tiles := _sheet(stepper)) is not None:
                    logs.sheet(done, tiles)
            began = time.monotonic()
            if done == steps or team.opinions(began >= due)[0]:
                save_checkpoint(folder, stepper, done)
                kept, took = done, time.monotonic() - began
                wait = saving.checkpoint_seconds and max(
                    saving.checkpoint_seconds, _WORK_A_SAVE * took
                )
                due = time.monotonic() + wait
            rows, looked = [], time.monotonic()
    except FloatingPointError as error:
        left = f"the checkpoint of step {kept:,} is kept" if kept else "there is no checkpoint yet"
        advice = "try --precision float32, or a lower rate in a new folder"
        raise FloatingPointError(f"{error}; {left}: {advice}") from None
