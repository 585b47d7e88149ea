"""Palm-GAN: a DCGAN whose generator also pays for its images' total variation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.generate.noise import Noise
from fastpalm.models.model import Model
from fastpalm.models.palm_gan import LATENT, SEED_SIDE, Discriminator, PalmGan, PalmGanSpec
from fastpalm.ops.checks import check_range
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.recipe import Config, Preset, Recipe, Tensors, Update, check_widths

_BETAS = (0.5, 0.999)
_FLAT = 1e-3  # a deviation that keeps blank images' ratio finite
_SHEET_SHAPE = (4, 8)


@dataclass(frozen=True, kw_only=True)
class PalmGanConfig(Config):
    widths: tuple[int, ...] = (64, 128, 256, 512)
    """Both networks' layers, from the largest map on. Each doubles --size: four make 64."""
    rate: float = 2e-4
    """Adam's rate."""
    cooling: float = 0.0
    """The last share of the run, in which the rate falls to 0. The paper has none."""
    tv_weight: float = 1e-3
    """The weight of the total variation. 0 is plain DCGAN."""
    contrast_weight: float = 0.0
    """The weight of a loss that keeps the real images' contrast. The paper has none."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths("widths", self.widths)
        check_range("rate", self.rate, 1e-12, 1)
        check_range("tv_weight", self.tv_weight, 0, 1e6)
        check_range("contrast_weight", self.contrast_weight, 0, 1e6)
        check_range("cooling", self.cooling, 0, 1)
        if self.size != (size := SEED_SIDE << len(self.widths)):
            raise ValueError(
                f"{len(self.widths)} widths make a size of {size}, got {self.size}: "
                "each further number in --widths doubles it"
            )


def total_variation(images: Tensor) -> Tensor:
    """Eq. 4: each plane's sum of steps between neighbours, averaged over batch and channels."""
    down, across = (images.diff(dim=axis).abs().sum((2, 3)) for axis in (2, 3))
    return (down + across).mean()


def contrast_gap(real: Tensor, fake: Tensor) -> Tensor:
    """The squared log ratio of the batches' deviations.

    Batch norm hides a batch's scale from the discriminator, so total variation alone would fade it.
    """
    return torch.log((fake.std() + _FLAT) / (real.std() + _FLAT)).square()


class PalmGanRecipe(Recipe[PalmGanConfig]):
    presets: ClassVar[Mapping[Preset, Any]] = {
        "paper": PalmGanConfig(epochs=100, batch=40, size=64),
        "small": PalmGanConfig(
            steps=6000,
            batch=16,
            size=64,
            widths=(32, 64, 96, 128),
            rate=1e-3,
            cooling=0.5,
            contrast_weight=2.0,
        ),
    }
    model: PalmGan

    def __init__(self, config: PalmGanConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        spec = config.spec(PalmGanSpec, channels=facts.channels)
        self.model, self.discriminator = PalmGan(spec), Discriminator(spec)

    def networks(self) -> Iterable[nn.Module]:
        return self.model, self.discriminator

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        networks = {"generator": self.model, "discriminator": self.discriminator}
        return {
            name: torch.optim.Adam(network.parameters(), self.config.rate, _BETAS)
            for name, network in networks.items()
        }

    def rate(self, step: int, steps: int) -> float:
        return min((1 - step / steps) / self.config.cooling, 1) if self.config.cooling else 1

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        real = data.batch(step).images * 2 - 1
        return {"real": real, "z": torch.randn(len(real), LATENT, device=data.device)}

    def step(self, batch: Tensors, update: Update) -> Tensors:
        config, real, fake = self.config, batch["real"], self.model(batch["z"])
        of_real, of_fake = self.discriminator(real), self.discriminator(fake.detach())
        telling = (F.softplus(-of_real) + F.softplus(of_fake)).mean()  # softplus(-x) is -log D
        update("discriminator", telling)
        fooling = F.softplus(-self.discriminator(fake)).mean()
        tv, gap = total_variation(fake), contrast_gap(real, fake)
        update("generator", fooling + config.tv_weight * tv + config.contrast_weight * gap)
        return {"discriminator": telling, "adversarial": fooling, "tv": tv, "contrast": gap}

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor | None:
        """A row of real palms, and under it the same z each time."""
        rows, columns = _SHEET_SHAPE
        real = batch["real"][torch.arange(columns) % len(batch["real"])]
        z = Noise(self.config.seed, "sheet", range(rows * columns), device=real.device)
        return torch.cat([real, model(z.normal(LATENT))]).view(-1, *real.shape) / 2 + 0.5
