"""LSAP-PV's conditional diffusion model, which is Diff-Palm's where `pcem` gives the patterns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, get_args

import numpy as np
import torch
from torch import Tensor, nn

from fastpalm.data.crops import random_crops
from fastpalm.generate.diffusion import DiffusionSampling, DiffusionStream
from fastpalm.models.diffusion import HEADS, Denoiser, DenoiserSpec
from fastpalm.models.images import at_size, luma
from fastpalm.models.noise_schedule import STEPS, Prediction, Schedule
from fastpalm.models.pce_images import for_pcem
from fastpalm.ops import pcem
from fastpalm.ops.checks import check_choice, check_range, checked_count, checked_fraction
from fastpalm.ops.options import Preset as PcemPreset
from fastpalm.runs import load_model
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.hybrid_loss import variational_bits
from fastpalm.train.recipe import Config, Preset, Recipe, Tensors, Update, check_widths
from fastpalm.train.sources import SetSource

_AT_ONCE = 16
_MOST_MEASURED = 2048  # images of each source that the whitening is fitted to
_SHEET_COLUMNS = 8
_WARM_UP = 0.02


@dataclass(frozen=True, kw_only=True)
class DiffusionConfig(Config):
    vpem: str | None = None
    """A VPEM run, to find the patterns of vein images. With none, pcem finds creases."""
    labels: PcemPreset = "release-labels"
    """The preset of pcem."""
    fraction: float = 0.1
    """The share of pixels that pcem keeps. Drawn creases cover 0.05."""
    styles: bool = True
    """Whether each --data source has a style of its own."""
    margin: int = 12
    """How much larger than --size an image is made, before its random crop."""
    mirror: bool = False
    """Whether half the images are mirrored."""
    jitter: float = 0.01
    """How far an image's brightness and contrast vary."""
    stretch: bool = False
    """Stretch each image to the full range first, as Diff-Palm does against colour drift."""
    widths: tuple[int, ...] = (64, 64, 128, 192, 256)
    """The U-Net's levels."""
    blocks: int = 2
    """Residual blocks a level going down. Going up there is one more."""
    groups: int = 32
    """The groups of each GroupNorm."""
    middle: bool = True
    """Whether two blocks with attention between them follow the last level."""
    patch: int = 1
    """The U-Net takes squares of this many pixels a side as channels, and is that much smaller."""
    dropout: float = 0.2
    """The rate of dropout in each block."""
    schedule: Schedule = "cosine"
    """The noise schedule. Diff-Palm's is linear."""
    prediction: Prediction = "noise"
    """What the U-Net predicts."""
    learned_variance: bool = True
    """Whether it predicts each step's variance too. If not, that is beta, as in LSAP-PV's Eq. 6."""
    whiten: bool = False
    """Diffuse images whose spectrum is made flat, which trains and samples in far fewer steps."""
    rate: float = 2e-4
    """Adam's rate."""
    anneal: bool = False
    """Whether the rate warms up, and falls to 0 in the second half of the run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("labels", self.labels, get_args(PcemPreset))
        check_choice("schedule", self.schedule, get_args(Schedule))
        check_choice("prediction", self.prediction, get_args(Prediction))
        checked_fraction(self.fraction)
        check_range("margin", self.margin, 0, self.size)
        check_range("jitter", self.jitter, 0, 0.5)
        check_range("dropout", self.dropout, 0, 0.9)
        check_range("rate", self.rate, 1e-12, 1)
        check_widths("widths", self.widths)
        for name, most in (("blocks", 16), ("groups", 256), ("patch", 16)):
            checked_count(name, getattr(self, name), most)
        if any(width % self.groups or width % HEADS for width in self.widths):
            raise ValueError(
                f"widths must be multiples of {HEADS} and of groups ({self.groups}), "
                f"got {self.widths}"
            )
        shrinking = self.patch << len(self.widths) - 1
        if self.size % shrinking or self.size == shrinking:
            raise ValueError(
                f"size must be {2 * shrinking} or a larger multiple of {shrinking} "
                f"for this patch and these widths, got {self.size}"
            )
        if self.whiten and self.prediction != "velocity":
            raise ValueError("whiten needs prediction 'velocity': give --no-whiten, or change it")
        if isinstance(self.vpem, Path):
            object.__setattr__(self, "vpem", str(self.vpem))

    @property
    def other_runs(self) -> dict[str, str]:
        return {} if self.vpem is None else {"vpem": self.vpem}

    @property
    def read_size(self) -> int:
        return self.size + self.margin


_PAPER = DiffusionConfig(steps=70_000, batch=256, size=128, ema=0.9999)
_SMALL = replace(
    _PAPER,
    steps=6000,
    batch=8,
    ema=0.995,
    fraction=0.05,
    margin=0,
    mirror=True,
    jitter=0.0,
    widths=(32, 32, 32),
    blocks=1,
    groups=8,
    middle=False,
    patch=4,
    dropout=0.0,
    prediction="velocity",
    whiten=True,
    rate=3e-3,
    anneal=True,
)


class DiffusionRecipe(Recipe[DiffusionConfig]):
    presets: ClassVar[Mapping[Preset, DiffusionConfig]] = {"paper": _PAPER, "small": _SMALL}
    model: Denoiser

    def __init__(self, config: DiffusionConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        spec = config.spec(
            DenoiserSpec,
            channels=facts.channels,
            styles=facts.sources if config.styles else 1,
            patterns="creases" if config.vpem is None else "veins",
        )
        self.model = Denoiser(spec)
        self._find_patterns = self._creases
        self._patterns: Tensor | None = None

    def _creases(self, images: Tensor) -> Tensor:
        return 1 - pcem(for_pcem(images), fraction=self.config.fraction, preset=self.config.labels)

    @torch.no_grad()
    def _patterns_of(self, images: Tensor) -> Tensor:
        """Return (N, 1, read_size, read_size) uint8."""
        patterns = at_size(self._find_patterns(images).float(), self.config.read_size)
        return patterns.mul(255).round_().byte()

    def _toned(self, images: Tensor) -> Tensor:
        if self.config.stretch:
            images = images - images.amin((1, 2, 3), keepdim=True)
            images = images / images.amax((1, 2, 3), keepdim=True).clamp(min=1e-6)
        if jitter := self.config.jitter:
            factors = images.new_empty(2, len(images), 1, 1, 1).uniform_(1 - jitter, 1 + jitter)
            mean = luma(images).mean((1, 2, 3), keepdim=True)
            images = (factors[0] * (mean + factors[1] * (images - mean))).clamp(0, 1)
        return images

    def _examples(self, data: TrainingData) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield images from all over each source as training sees them, and their styles."""
        for style, source in enumerate(data.sources):
            indices = np.linspace(0, source.length - 1, min(source.length, _MOST_MEASURED))
            for part in np.split(indices.astype(np.int64), range(_AT_ONCE, len(indices), _AT_ONCE)):
                images = source.fetch(part, np.zeros_like(part))[0]
                images = random_crops(self._toned(images), self.config.size, self.config.mirror)
                styles = torch.full((len(part),), style * self.config.styles, device=data.device)
                yield images.expand(-1, self.facts.channels, -1, -1), styles

    def prepare(self, data: TrainingData, earlier: Mapping[str, Path]) -> None:
        if self.config.vpem is not None:
            self._find_patterns = load_model(self.config.vpem, data.device, recipe="vpem").patterns
        if self.model.whitening:
            self.model.whitening.fit(self._examples(data))
        # A stream never repeats, and a set that is too large for the device has no room beside it.
        if all(isinstance(x, SetSource) and x.images.device == data.device for x in data.sources):
            found = [self._patterns_of(batch.images) for batch in data.in_order(_AT_ONCE)]
            self._patterns = torch.cat(found)

    def networks(self) -> Iterable[nn.Module]:
        return [self.model]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": torch.optim.Adam(self.model.parameters(), self.config.rate)}

    def rate(self, step: int, steps: int) -> float:
        if not self.config.anneal:
            return 1.0
        return min((step + 1) / (_WARM_UP * steps), 1, 2 * (1 - step / steps))

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        batch, known = data.batch(step), self._patterns
        patterns = self._patterns_of(batch.images) if known is None else known[batch.indices]
        pairs = torch.cat([self._toned(batch.images), patterns / 255], 1)
        pairs = random_crops(pairs, self.config.size, self.config.mirror)
        styles = batch.sources * self.config.styles
        clean = self.model.encode(pairs[:, :-1], styles)
        return {
            "clean": clean,
            "patterns": pairs[:, -1:],
            "styles": styles,
            "t": torch.randint_like(styles, STEPS),
            "noise": torch.randn_like(clean),
        }

    def step(self, batch: Tensors, update: Update) -> Tensors:
        clean, noise, t, schedule = batch["clean"], batch["noise"], batch["t"], self.model.schedule
        noisy = schedule.noised(clean, noise, t)
        predicted, v = self.model(noisy, batch["patterns"], t, batch["styles"])
        error = predicted - schedule.target(clean, noise, t)
        if self.model.whitening:
            error = self.model.whitening.tilted(error).float()
        losses = {"mse": error.square().mean()}
        if self.config.learned_variance:
            guess = schedule.denoised(noisy, predicted.detach(), t)
            losses["bits"] = variational_bits(schedule, clean, guess, v, t, not self.config.whiten)
        update("model", torch.stack(list(losses.values())).sum())
        return losses

    def sheet(self, model: Any, batch: Tensors) -> Tensor:
        """Rows: real images, their patterns, a sample of each; drawn patterns, two samples."""
        images = model.decode(batch["clean"], batch["styles"])[:_SHEET_COLUMNS]
        found, ids = batch["patterns"][:_SHEET_COLUMNS], np.arange(len(images))
        stream = DiffusionStream(model, 0, DiffusionSampling(pose=False, compile=False))
        drawn = stream.draw_patterns(ids, ids)
        samples = [
            stream.render(ids, np.full_like(ids, sample), patterns) / 2 + 0.5
            for sample, patterns in enumerate([found, drawn, drawn])
        ]
        rows = [images, found, samples[0], drawn, *samples[1:]]
        return torch.stack([row.expand_as(images) for row in rows])
