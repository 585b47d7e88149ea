"""PCE-Palm's second stage: from a palm's own PCE image back to the palm (Eq. 5 to 8)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.data.ada import Ada
from fastpalm.data.crops import random_crops
from fastpalm.models.images import luma
from fastpalm.models.layers import Emphasis, faint_xavier, initialize
from fastpalm.models.model import Model
from fastpalm.models.patch_gan import PatchGans
from fastpalm.models.pce_images import Labels, crease_masks, pce_images
from fastpalm.models.pce_texture import TextureRenderer, TextureSpec
from fastpalm.ops.checks import check_choice, check_range, checked_count
from fastpalm.train import losses
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.recipe import Preset, Tensors, Update, check_widths
from fastpalm.train.recipes.translation import TranslationConfig, TranslationRecipe

Cycle = Literal["masks", "soft"]


@dataclass(frozen=True, kw_only=True)
class PceTextureConfig(TranslationConfig):
    widths: tuple[int, ...] = (64, 128, 256, 512, 512, 512, 512, 512)
    """The U-Net's levels. Each halves the image."""
    bilinear: bool = False
    """Whether the U-Net enlarges bilinearly, and not by transposed convolutions."""
    grain: bool = False
    """Whether the U-Net gets a plane of noise beside the pattern, to make skin from."""
    emphasis: float = 0.0
    """How much the U-Net and the discriminators magnify the finest detail. 0 is the paper's."""
    encoder_widths: tuple[int, ...] = (64, 128, 192, 256, 256)
    """The encoder's levels. Each halves the image."""
    encoder_shrink: int = 1
    """How many times smaller the encoder sees the palm."""
    latent: int = 8
    """The length of z, which decides light and skin."""
    coarse_widths: tuple[int, ...] = (32, 64, 128, 256)
    """The layers of the second PatchGAN, which sees the image at half its size."""
    colour: bool = True
    """Whether colour data gives colour palms."""
    labels: Labels = "paper"
    """The preset of `pcem` that makes the PCE images. no-lines leaves out its line filters."""
    l1_weight: float = 10.0
    """The weight of the L1 loss. The paper prints 1, and 10 for the adversarial loss."""
    detail_weight: float = 0.0
    """The weight of a second L1 loss, between the images as --emphasis magnifies them."""
    kl_weight: float = 0.01
    """The weight of z's divergence from N(0, I)."""
    cycle_weight: float = 1.0
    """The weight of the cycle loss through PCEM. 0 leaves it out."""
    cycle: Cycle = "masks"
    """What the cycle loss compares: masks (the paper), or energy (the release, at weight 0.1)."""
    random_z: bool = False
    """Whether to add the release's branch with a random z, which then takes the cycle loss."""
    latent_weight: float = 0.5
    """With --random-z, the weight of the L1 loss between z and the encoder's reading of it."""
    augment: float = 0.3
    """The chance of each change to the discriminators' input. 0 leaves the augmentation out."""
    adaptive: bool = False
    """Whether that chance follows how much the discriminator overfits, as in ADA."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths("widths", self.widths, fewest=2)
        check_widths("encoder_widths", self.encoder_widths)
        check_widths("coarse_widths", self.coarse_widths)
        checked_count("encoder_shrink", self.encoder_shrink, self.size)
        checked_count("latent", self.latent, 1024)
        check_choice("labels", self.labels, get_args(Labels))
        check_choice("cycle", self.cycle, get_args(Cycle))
        check_range("emphasis", self.emphasis, 0, 1000)
        check_range("augment", self.augment, 0, 1)
        self.check_size("widths", multiple=1 << len(self.widths))
        self.check_size("encoder_widths", least=self.encoder_shrink << len(self.encoder_widths))
        self.check_size("coarse_widths", least=4 << len(self.coarse_widths))


class PceTextureRecipe(TranslationRecipe[PceTextureConfig]):
    presets: ClassVar[Mapping[Preset, PceTextureConfig]] = {
        "paper": PceTextureConfig(epochs=100, batch=1, size=256, margin=6, final_rate=1e-8),
        "small": PceTextureConfig(
            steps=7000,
            batch=4,
            size=128,
            margin=0,
            ema=0.995,
            rate=1e-3,
            norm=False,
            widths=(16, 32, 64, 64, 64),
            grain=True,
            emphasis=32.0,
            encoder_widths=(16, 32, 32),
            encoder_shrink=4,
            discriminator_widths=(16, 32, 64, 64),
            coarse_widths=(16, 32, 32, 32),
            detail_weight=6.0,
            cycle_weight=0.3,
            augment=0.0,
        ),
    }

    model: TextureRenderer

    def __init__(self, config: PceTextureConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        channels, size = facts.channels if config.colour else 1, config.size
        self.model = TextureRenderer(
            config.spec(TextureSpec, channels=channels, encoder_size=size // config.encoder_shrink)
        )
        widths = config.discriminator_widths, config.coarse_widths
        self.discriminators = nn.ModuleList(
            PatchGans(channels, size, *widths, norm=config.norm, emphasis=config.emphasis)
            for _ in range(1 + config.random_z)
        )
        self.emphasis = Emphasis(size, config.emphasis)
        self.ada = Ada(config.augment, config.adaptive)
        if config.norm:  # without norms, so faint a start lets no signal through
            initialize(self, faint_xavier)

    def networks(self) -> Iterable[nn.Module]:
        return [self.model.encoder, self.model.generator, *self.discriminators]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"generator": self.adam(self.model), "discriminator": self.adam(self.discriminators)}

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        config = self.config

        def palms(part: int) -> Tensor:
            images = data.batch(step, part).images
            images = images if config.colour else luma(images)
            return random_crops(images, config.size, config.mirror) * 2 - 1

        batch = {"palms": palms(0)} | ({"others": palms(1)} if config.random_z else {})
        return batch | {"masks": crease_masks(batch["palms"], config.labels)}

    def _scores(self, branch: int, images: Tensor) -> list[Tensor]:
        scores: list[Tensor] = self.discriminators[branch](self.ada(images))
        return scores

    def _latent_loss(self, palms: Tensor, z: Tensor) -> Tensor:
        """This loss trains the generator alone, or the two would agree on a hidden code."""
        frozen = {name: weight.detach() for name, weight in self.model.encoder.named_parameters()}
        return F.l1_loss(torch.func.functional_call(self.model.encoder, frozen, palms)[0], z)

    def step(self, batch: Tensors, update: Update) -> Tensors:
        config, palms, masks = self.config, batch["palms"], batch["masks"]
        patterns = pce_images(masks, config.size)
        mean, log_variance = self.model.encoder(palms)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        reals, fakes = [palms], [self.model.generator(patterns, z)]
        terms = {"l1": F.l1_loss(fakes[0], palms), "kl": losses.kl_from_normal(mean, log_variance)}
        if config.detail_weight:
            terms["detail"] = self.emphasis(fakes[0] - palms).abs().mean()
        if config.random_z:
            z = torch.randn_like(mean)
            reals.append(batch["others"])
            fakes.append(self.model.generator(patterns, z))
            terms["latent"] = self._latent_loss(fakes[1], z)
        if config.cycle_weight and config.cycle == "soft":
            terms["cycle"] = losses.soft_cycle(fakes[-1], masks)
        elif config.cycle_weight:
            terms["cycle"] = losses.mask_cycle(fakes[-1], masks, config.labels)
        fooled = [score for pair in enumerate(fakes) for score in self._scores(*pair)]
        terms["adversarial"] = losses.least_squares(fooled, 1)
        update("generator", config.weighted(terms))

        scores = [
            score
            for branch, (real, fake) in enumerate(zip(reals, fakes, strict=True))
            for score in self._scores(branch, torch.cat([real, fake.detach()]))
        ]
        terms["discriminator"] = losses.telling_apart(scores)
        update("discriminator", terms["discriminator"])
        if config.adaptive:
            self.ada.observe(scores[0][: len(palms)], config.batch)
            terms["augment"] = self.ada.p
        return terms

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor:
        """A row is a real palm, its PCE image, and four palms drawn from that."""
        palms = batch["palms"][:8] / 2 + 0.5
        patterns = pce_images(batch["masks"][:8], self.config.size) / 2 + 0.5
        drawn = [model(patterns) for _ in range(4)]
        return torch.stack([palms, patterns.expand_as(palms), *drawn], 1)
