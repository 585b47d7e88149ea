"""What a recipe gives the training loop: networks, batches, optimizers and a step."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar, get_type_hints

import torch
from torch import Tensor, nn

from fastpalm.models.model import Model, Spec
from fastpalm.ops.checks import check_range, checked_count
from fastpalm.train.batches import DataFacts, TrainingData

Preset = Literal["paper", "small"]
Tensors = dict[str, Tensor]

MOST_STEPS = 10**9
LARGEST_BATCH = 2**16
_LARGEST_SIZE = 1024
_WIDEST = 2048
_MOST_LEVELS = 10


def check_widths(name: str, widths: tuple[int, ...], fewest: int = 1) -> None:
    check_range(f"the length of {name}", len(widths), fewest, _MOST_LEVELS)
    for width in widths:
        checked_count(f"each of {name}", width, _WIDEST)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings that decide a run's weights. Each recipe adds its own, as plain JSON values."""

    steps: int | None = None
    """How many steps to take, in place of --epochs."""
    epochs: float | None = None
    """How many passes over the data. The rate's schedule stretches to fit."""
    batch: int
    """Images a step, over all processes. Each process takes at least one."""
    size: int
    """The side of the images that the networks see."""
    ema: float = 0.0
    """The decay of the mean of past weights that becomes the model. 0 keeps the last weights."""
    seed: int = 0
    """Decides the first weights and all that is drawn."""

    def __post_init__(self) -> None:
        checked_count("batch", self.batch, LARGEST_BATCH)
        checked_count("size", self.size, _LARGEST_SIZE)
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), float) and not math.isfinite(value):
                raise ValueError(f"{field.name} must be finite, got {value}")
        if self.steps is not None:
            checked_count("steps", self.steps, MOST_STEPS)
        elif self.epochs is None or self.epochs <= 0:
            raise ValueError(f"epochs must be above 0, got {self.epochs}")
        else:
            check_range("epochs", self.epochs, 0, MOST_STEPS)
        if not 0 <= self.ema < 1:
            raise ValueError(f"ema must be at least 0 and below 1, got {self.ema}")

    @property
    def other_runs(self) -> dict[str, str]:
        """The settings that name a run which this one builds on, with their values."""
        return {}

    @property
    def read_size(self) -> int:
        """The side that the data is resized to, which is larger where a recipe crops."""
        return self.size

    @property
    def stream_ids(self) -> int:
        """How many identities a stream has, unless the user says."""
        return 4000

    def spec(self, kind: type[Spec], **others: object) -> Spec:
        """Return a model's spec: `others`, and the rest from the settings of the same names."""
        wanted = get_type_hints(kind)
        return kind(**{name: x for name, x in vars(self).items() if name in wanted} | others)


class Update(Protocol):
    def __call__(self, optimizer: str, loss: Tensor) -> None:
        """Take that optimizer's step down the loss. No other parameter gets a gradient."""


Settings = TypeVar("Settings", bound=Config)


class Recipe(nn.Module, Generic[Settings]):
    """All state is in parameters and buffers, and all randomness is torch's default generator's.

    The loop seeds that from (seed, step, rank) before each `draw`, so a run resumes bit for bit.
    """

    presets: ClassVar[Mapping[Preset, Any]]
    labelled: ClassVar[bool] = False  # whether the data must tell identities apart
    colour: ClassVar[bool] = True  # whether colour images keep their three channels

    model: Model[Any]  # what the run leaves for use. The other networks only help to train it

    def __init__(self, config: Settings, facts: DataFacts) -> None:
        """Build the networks. No data and no file is read here."""
        super().__init__()
        self.config, self.facts = config, facts

    @classmethod
    def defaults(cls, preset: Preset, *, init: Model[Any] | None, streamed: bool) -> Settings:
        """Return a preset, for a run that may start from a model and may read synthetic palms."""
        config: Settings = cls.presets[preset]
        return config

    @classmethod
    def earlier_runs(cls, config: Settings) -> dict[str, tuple[str, Config]]:
        """Name the runs to train first on the same data, as folder -> (recipe, its config)."""
        return {}

    def start_from(self, init: Model[Any]) -> None:
        """Take the weights of an earlier run of this recipe."""
        self.model.take_weights(init)

    def prepare(self, data: TrainingData, earlier: Mapping[str, Path]) -> None:
        """Make, on the device, what no checkpoint holds. Runs at each start, before any step."""

    def networks(self) -> Iterable[nn.Module]:
        """Return the modules whose calls `torch.compile` takes, each as one graph."""
        raise NotImplementedError

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """Return optimizers by name, at their full rates. The loop makes them fused."""
        raise NotImplementedError

    def rate(self, step: int, steps: int) -> float:
        """Return the factor on every optimizer's rate at a step, counted from 0."""
        return 1.0

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        """Return this process's batch, on the device, in shapes that never change."""
        raise NotImplementedError

    def step(self, batch: Tensors, update: Update) -> Tensors:
        """Call `update` for each optimizer, and return scalars by name to log.

        It runs under autocast. A GPU records it once and replays it, so it reads nothing back,
        makes no tensor from Python's values, and launches the same work each time.
        """
        raise NotImplementedError

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor | None:
        """Return (rows, columns, C, H, W) in [0, 1] to look at, by a copy of the model."""
        return None
