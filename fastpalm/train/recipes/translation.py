"""What the recipes that translate one image into another share: crops, Adam and its schedule."""

from dataclasses import dataclass, fields
from typing import TypeVar

import torch
from torch import Tensor, nn

from fastpalm.ops.checks import check_range, checked_count
from fastpalm.train.recipe import Config, Recipe, Tensors, check_widths


@dataclass(frozen=True, kw_only=True)
class TranslationConfig(Config):
    margin: int
    """How much larger than --size an image is made, before its random crop."""
    mirror: bool = True
    """Whether half the images are mirrored."""
    rate: float = 2e-4
    """Adam's rate in the first half of the run."""
    final_rate: float = 0.0
    """The rate falls to this, linearly, in the second half."""
    betas: tuple[float, float] = (0.5, 0.99)
    """Adam's. PCE-Palm's paper has 0.5 0.99, and its release 0.5 0.999."""
    norm: bool = True
    """Whether the networks have instance norms, which cost a CPU more than the convolutions."""
    discriminator_widths: tuple[int, ...] = (64, 128, 256, 512)
    """The PatchGAN's layers. All but the last halve the image."""
    adversarial_weight: float = 1.0
    """The weight of the generator's LSGAN loss."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("margin", self.margin, 0, self.size)
        check_range("rate", self.rate, 1e-12, 1)
        check_range("final_rate", self.final_rate, 0, self.rate)
        for beta in self.betas:
            check_range("each of betas", beta, 0, 0.999999)
        for field in fields(self):
            if field.name.endswith("_weight"):
                check_range(field.name, getattr(self, field.name), 0, 1e6)
        check_widths("discriminator_widths", self.discriminator_widths)
        # Its two last layers take a pixel each, and blur-pooling's take one more.
        self.check_size("discriminator_widths", least=2 << len(self.discriminator_widths))

    def check_size(self, cause: str, *, least: int = 1, multiple: int = 1) -> None:
        if self.size < least:
            raise ValueError(f"size must be at least {least} for these {cause}, got {self.size}")
        if self.size % multiple:
            raise ValueError(
                f"size must be a multiple of {multiple} for these {cause}, got {self.size}"
            )

    @property
    def read_size(self) -> int:
        return self.size + self.margin

    def weighted(self, terms: Tensors) -> Tensor:
        """Return the sum of the terms, each times the setting `<its name>_weight`."""
        scaled = [getattr(self, f"{name}_weight") * term for name, term in terms.items()]
        return torch.stack(scaled).sum()


@dataclass(frozen=True, kw_only=True)
class ResNetConfig(TranslationConfig):
    widths: tuple[int, ...] = (64, 128, 256)
    """The generator's levels. Each after the first halves the image."""
    blocks: int = 9
    """The generator's residual blocks."""
    folded: bool = False
    """Whether the generator starts at half the size, with strides and zero padding throughout."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths("widths", self.widths)
        checked_count("blocks", self.blocks, 64)
        shrink = 1 << (len(self.widths) - 1 + self.folded)
        self.check_size("widths", least=4 * shrink, multiple=shrink)


Settings = TypeVar("Settings", bound=TranslationConfig)


class TranslationRecipe(Recipe[Settings]):
    def adam(self, *networks: nn.Module) -> torch.optim.Optimizer:
        parameters = [p for net in networks for p in net.parameters() if p.requires_grad]
        return torch.optim.Adam(parameters, self.config.rate, self.config.betas)

    def rate(self, step: int, steps: int) -> float:
        fallen = max(2 * step / steps - 1, 0)
        return 1 - fallen * (1 - self.config.final_rate / self.config.rate)
