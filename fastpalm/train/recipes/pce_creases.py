"""PCE-Palm's first stage: unpaired translation from drawn curves to PCE images (Eq. 3 and 4)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.data.crops import random_crops
from fastpalm.models.layers import faint_xavier, initialize
from fastpalm.models.model import Model
from fastpalm.models.patch_gan import PatchGans
from fastpalm.models.pce_creases import CreaseSpec, CreaseTranslator, Lfeb
from fastpalm.models.pce_images import Labels, crease_masks, pce_images
from fastpalm.ops.checks import check_choice, check_range, checked_count
from fastpalm.synth.stage_curves import Curves, identity_curves
from fastpalm.train import losses
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.recipe import Preset, Tensors, Update
from fastpalm.train.recipes.translation import ResNetConfig, TranslationRecipe


@dataclass(frozen=True, kw_only=True)
class PceCreasesConfig(ResNetConfig):
    family: Curves = "bezier"
    """The curves to start from. no-templates has BézierPalm's principal lines."""
    labels: Labels = "paper"
    """The preset of `pcem` that makes the PCE images. no-lines leaves out its line filters."""
    lfeb: Lfeb = "paper"
    """The generator's two LFEBs. The release's have 6 directions and a fixed scale."""
    grain: int = 0
    """Planes of noise, one draw an identity, from which the generator makes fine lines."""
    shortcut: float = 0.0
    """How much of the curves is added before the generator's tanh, so that it starts from them."""
    nce_weight: float = 1.0
    """The weight of PatchNCE, which keeps the curves in place."""
    temperature: float = 1.0
    """PatchNCE's. The paper has 1, and the release 0.07."""
    patches: int = 256
    """How many places of each map PatchNCE compares."""
    projection: int = 256
    """The width of PatchNCE's MLPs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("family", self.family, get_args(Curves))
        check_choice("labels", self.labels, get_args(Labels))
        check_choice("lfeb", self.lfeb, get_args(Lfeb))
        check_range("grain", self.grain, 0, 256)
        check_range("shortcut", self.shortcut, 0, 10)
        check_range("temperature", self.temperature, 1e-3, 1e3)
        checked_count("patches", self.patches, 4096)
        checked_count("projection", self.projection, 4096)


class PatchProjections(nn.Module):
    """PatchNCE's MLPs, one for each map."""

    def __init__(self, widths: list[int], config: PceCreasesConfig) -> None:
        super().__init__()
        self.patches, out = config.patches, config.projection
        self.mlps = nn.ModuleList(
            nn.Sequential(nn.Linear(width, out), nn.ReLU(), nn.Linear(out, out)) for width in widths
        )

    def forward(self, results: list[Tensor], sources: list[Tensor]) -> list[list[Tensor]]:
        """Return each map's queries and keys, (N, patches, projection), from the same places."""
        pairs = []
        for mlp, result, source in zip(self.mlps, results, sources, strict=True):
            scores = torch.rand(source.shape[2] * source.shape[3], device=source.device)
            places = scores.topk(min(self.patches, len(scores)), sorted=False).indices
            rows = (x.flatten(2).mT.index_select(1, places) for x in (result, source.detach()))
            # With zero biases, a patch that the ReLU has silenced has no length to divide by.
            pairs.append([F.normalize(mlp(x).float(), dim=2, eps=1e-7) for x in rows])
        return pairs


class PceCreasesRecipe(TranslationRecipe[PceCreasesConfig]):
    presets: ClassVar[Mapping[Preset, PceCreasesConfig]] = {
        "paper": PceCreasesConfig(epochs=60, batch=1, size=256, margin=30, final_rate=1e-6),
        "small": PceCreasesConfig(
            steps=6000,
            batch=2,
            size=128,
            margin=0,
            ema=0.995,
            rate=1e-3,
            norm=False,
            widths=(16, 48),
            blocks=3,
            folded=True,
            discriminator_widths=(16, 32, 64, 64),
            family="polynomial",
            grain=4,
            shortcut=1.0,
            temperature=0.07,
            nce_weight=0.15,
            patches=128,
            projection=64,
        ),
    }
    colour = False

    model: CreaseTranslator

    def __init__(self, config: PceCreasesConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        self.model = CreaseTranslator(config.spec(CreaseSpec))
        self.projections = PatchProjections(self.model.encoder.tap_widths, config)
        self.discriminator = PatchGans(
            1, config.size, config.discriminator_widths, norm=config.norm, blur=not config.folded
        )
        if config.norm:  # without norms, so faint a start lets no signal through
            initialize(self, faint_xavier)

    def networks(self) -> Iterable[nn.Module]:
        return [self.model.encoder, self.model.decoder, self.projections, self.discriminator]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {
            "generator": self.adam(self.model, self.projections),
            "discriminator": self.adam(self.discriminator),
        }

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        config = self.config
        # As in CUT, nothing is cropped while the rate falls.
        side = config.read_size if 2 * step < steps else config.size
        labels = pce_images(crease_masks(data.batch(step).images, config.labels), side)
        curves = identity_curves(
            config.family, data.numbers(step), seed=data.seed, size=side, device=data.device
        )
        both = random_crops(torch.cat([curves * 2 - 1, labels]), config.size, config.mirror)
        return {"sources": both}

    def step(self, batch: Tensors, update: Update) -> Tensors:
        """The sources are curves and then as many labels, which should pass unchanged."""
        sources = batch["sources"]
        taps = self.model.encoder(sources)
        results = self.model.decoder(sources, taps[-1])
        fakes, labels = results.chunk(2)[0], sources.chunk(2)[1]
        critic = losses.telling_apart(self.discriminator(torch.cat([labels, fakes.detach()]))) / 2
        update("discriminator", critic)

        pairs = self.projections(self.model.encoder(results), taps)
        nce = [losses.patch_nce(queries, keys, self.config.temperature) for queries, keys in pairs]
        terms = {
            "adversarial": losses.least_squares(self.discriminator(fakes), 1),
            "nce": torch.stack(nce).mean(),
        }
        update("generator", self.config.weighted(terms))
        return terms | {"discriminator": critic}

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor:
        """A row is drawn curves, their PCE image, and a real palm's."""
        curves, labels = (half[:8] / 2 + 0.5 for half in batch["sources"].chunk(2))
        return torch.stack([curves, model(curves), labels], 1)
