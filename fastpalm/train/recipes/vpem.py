"""LSAP-PV's VPEM: a CycleGAN on aligned pairs of vein patterns and a renderer's images of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.data.crops import random_crops
from fastpalm.models.images import at_size
from fastpalm.models.layers import faint_normal, initialize
from fastpalm.models.model import Model
from fastpalm.models.patch_gan import PatchGans
from fastpalm.models.vpem import Vpem, VpemSpec
from fastpalm.ops.checks import check_choice, check_range, checked_count
from fastpalm.runs import load_model
from fastpalm.synth import vein_patterns
from fastpalm.train import losses
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.recipe import MOST_STEPS, Config, Preset, Tensors, Update
from fastpalm.train.recipes.pce_texture import PceTextureConfig, PceTextureRecipe
from fastpalm.train.recipes.translation import ResNetConfig, TranslationRecipe

_PVTREE: dict[str, Any] = {
    "colour": False,
    "labels": "release-labels",
    "cycle_weight": 0.0,
    "augment": 0.0,
}
_RENDERERS: Mapping[Preset, PceTextureConfig] = {
    "paper": PceTextureConfig(
        epochs=60,
        batch=1,
        size=128,
        margin=13,
        rate=1e-4,
        betas=(0.5, 0.999),
        widths=(64, 128, 256, 512, 512, 512, 512),
        bilinear=True,
        encoder_widths=(64, 128, 192, 256),
        discriminator_widths=(64, 128, 256),
        random_z=True,
        **_PVTREE,
    ),
    "small": replace(PceTextureRecipe.presets["small"], steps=2500, **_PVTREE),
}


@dataclass(frozen=True, kw_only=True)
class VpemConfig(ResNetConfig):
    renderer: Preset
    """The preset of the renderer, which is trained first, into RUN/renderer."""
    renderer_steps: int | None = None
    """How many steps the renderer takes. By default its preset's, or fewer in a short run."""
    emphasis: float = 0.0
    """How much the networks magnify an image's finest detail. 0 is the paper's."""
    tanh: bool = True
    """Whether patterns leave through a tanh, where without norms they get stuck at white."""
    ink: float = 2.5
    """How many times darker the renderer sees a pattern. It knows only black lines, not grey."""
    cycle_weight: float = 5.0
    """The weight of the L1 loss of a round trip."""
    paired_weight: float = 5.0
    """The weight of the L1 loss against the other of a pair. 0 is the plain CycleGAN."""
    identity_weight: float = 2.5
    """The weight of the L1 loss of a generator that is given its own kind of picture."""
    pool: int = 50
    """How many past fakes each discriminator is shown again."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("renderer", self.renderer, get_args(Preset))
        if self.renderer_steps is not None:
            checked_count("renderer_steps", self.renderer_steps, MOST_STEPS)
        check_range("emphasis", self.emphasis, 0, 1000)
        check_range("ink", self.ink, 0.1, 100)
        check_range("pool", self.pool, 0, 1000)

    @property
    def read_size(self) -> int:
        """Only the renderer sees the data, and it reads them for itself."""
        return 8


def darkened(patterns: Tensor, ink: float) -> Tensor:
    return (1 - ink * (1 - patterns)).clamp(min=0)


class FakePool(nn.Module):
    """Keeps fakes until it is full. Then each has an even chance to be traded for an old one."""

    images: Tensor
    filled: Tensor

    def __init__(self, count: int, size: int) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(count, 1, size, size))
        self.register_buffer("filled", torch.zeros(count, dtype=torch.bool))

    def forward(self, fakes: Tensor) -> Tensor:
        fakes = fakes.detach().to(self.images.dtype)
        count = min(len(fakes), len(self.images))
        # Distinct places at random, the empty ones first.
        places = (torch.rand_like(self.filled, dtype=fakes.dtype) - self.filled.float()).topk(count)
        new, old = fakes[:count], self.images.index_select(0, places.indices)
        filled = self.filled.index_select(0, places.indices).view(count, 1, 1, 1)
        traded = filled & (torch.rand_like(filled, dtype=fakes.dtype) < 0.5)
        self.images.index_copy_(0, places.indices, torch.where(traded | ~filled, new, old))
        self.filled.index_fill_(0, places.indices, True)
        return torch.cat([torch.where(traded, old, new), fakes[count:]])


class VpemRecipe(TranslationRecipe[VpemConfig]):
    presets: ClassVar[Mapping[Preset, VpemConfig]] = {
        "paper": VpemConfig(
            epochs=200, batch=1, size=256, margin=30, betas=(0.5, 0.999), renderer="paper"
        ),
        "small": VpemConfig(
            steps=3500,
            batch=2,
            size=128,
            margin=0,
            ema=0.995,
            rate=2e-3,
            norm=False,
            widths=(16,),
            blocks=3,
            folded=True,
            discriminator_widths=(16, 32, 32),
            renderer="small",
            emphasis=32.0,
            tanh=False,
            paired_weight=50.0,
            identity_weight=0.0,
        ),
    }
    colour = False

    model: Vpem

    def __init__(self, config: VpemConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        self.model = Vpem(config.spec(VpemSpec))
        size, widths = config.size, config.discriminator_widths
        # As everywhere here: that of images, and then that of patterns.
        self.discriminators = nn.ModuleList(
            PatchGans(1, size, widths, norm=config.norm, emphasis=gain)
            for gain in (config.emphasis, 0)
        )
        self.pools = nn.ModuleList(FakePool(config.pool, size) for _ in range(2))
        if config.norm:  # without norms, so faint a start lets no signal through
            initialize(self, faint_normal)

    @classmethod
    def earlier_runs(cls, config: VpemConfig) -> dict[str, tuple[str, Config]]:
        preset = _RENDERERS[config.renderer]
        steps: int | None
        if config.renderer_steps is not None:
            steps, epochs = config.renderer_steps, None
        elif config.steps is not None:
            steps, epochs = min(config.steps, preset.steps or MOST_STEPS), None
        else:
            steps, epochs = preset.steps, preset.epochs and min(preset.epochs, config.epochs or 0)
        renderer = replace(preset, steps=steps, epochs=epochs, seed=config.seed)
        return {"renderer": ("pce-texture", renderer)}

    def prepare(self, data: TrainingData, earlier: Mapping[str, Path]) -> None:
        renderer = load_model(earlier["renderer"], data.device)
        # Its method and not the module, which would join the checkpoints.
        self._render = renderer.to(memory_format=torch.channels_last).forward

    def networks(self) -> Iterable[nn.Module]:
        return [self.model.to_image, self.model.to_pattern, *self.discriminators]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"generator": self.adam(self.model), "discriminator": self.adam(self.discriminators)}

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        ids, side = data.numbers(step), self.config.size + self.config.margin
        patterns = vein_patterns(ids, 0 * ids, seed=data.seed, size=side, device=data.device)
        return {"patterns": patterns}

    @torch.no_grad()
    def _pairs(self, patterns: Tensor) -> Tensor:
        """Return (N, 2, size, size) in [0, 1]: the renderer's images, and their patterns."""
        images = at_size(self._render(darkened(patterns, self.config.ink)), patterns.shape[3])
        return random_crops(torch.cat([images, patterns], 1), self.config.size, self.config.mirror)

    def step(self, batch: Tensors, update: Update) -> Tensors:
        makers = self.model.to_image, self.model.to_pattern
        reals = [x * 2 - 1 for x in self._pairs(batch["patterns"]).chunk(2, 1)]

        def made(inputs: Sequence[Tensor]) -> list[Tensor]:
            return [make(x).float() for make, x in zip(makers, inputs, strict=True)]

        def distance(results: Sequence[Tensor]) -> Tensor:
            return F.l1_loss(results[0], reals[0]) + F.l1_loss(results[1], reals[1])

        fakes = made(reals[::-1])
        fooled = [critic(fake)[0] for critic, fake in zip(self.discriminators, fakes, strict=True)]
        terms = {"adversarial": losses.least_squares(fooled, 1), "paired": distance(fakes)}
        if self.config.cycle_weight:
            terms["cycle"] = distance(made(fakes[::-1]))
        if self.config.identity_weight:
            terms["identity"] = distance(made(reals))
        update("generator", self.config.weighted(terms))

        sides = zip(self.discriminators, self.pools, reals, fakes, strict=True)
        scores = [critic(torch.cat([real, pool(fake)]))[0] for critic, pool, real, fake in sides]
        terms["discriminator"] = losses.telling_apart(scores) / 2
        update("discriminator", terms["discriminator"])
        return terms

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor:
        """A row is a pattern, the renderer's image of it, and the pattern found in that."""
        assert isinstance(model, Vpem)
        images, patterns = self._pairs(batch["patterns"][:8]).chunk(2, 1)
        return torch.stack([patterns, images, model.patterns(images)], 1)
