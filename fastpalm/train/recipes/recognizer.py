"""ArcFace on any backbone, with LFEB in front."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.data.augment import Augmentation, augmented
from fastpalm.models.backbones import TimmNetwork
from fastpalm.models.grid_net import CELL
from fastpalm.models.model import Model
from fastpalm.models.recognizer import OUR_BACKBONES, Recognizer, RecognizerSpec
from fastpalm.ops.checks import check_choice, check_range, checked_count
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.muon import Muon
from fastpalm.train.recipe import Config, Preset, Recipe, Tensors, Update, check_widths

Centres = Literal["learned", "paired"]
Optimizer = Literal["sgd", "adamw", "muon"]
Schedule = Literal["cosine", "steps", "linear"]

_FIRST_RATE, _LAST_RATE = 1e-3, 1e-4  # PCE-Palm's 1e-5 and 1e-6, as shares of its 1e-2
_DROPS = (20 / 30, 25 / 30)  # LSAP-PV's, to a tenth each
_LARGEST_EMBEDDING = 2**14
_LAST_STAGE = 99
_LARGEST_GRID = 256  # pixels a side. Its pooling grows with the square of the area
_MOST_CENTRE_VALUES = 2**30
_SHEET_SHAPE = (4, 8)


@dataclass(frozen=True, kw_only=True)
class RecognizerConfig(Config):
    backbone: str = "mobilefacenet"
    """grid, mobilefacenet, iresnet50, or a timm model such as resnet18.a1_in1k."""
    pretrained: bool = False
    """Start a timm model from its published weights, which are downloaded once."""
    stage: int | None = None
    """Cut a timm model at this map, from 0, and pool that over a grid. It suits few palms."""
    lfeb: bool = True
    """Whether LFEB enhances the lines before the backbone."""
    local_contrast: bool = False
    """Take away the local mean and divide by local contrast, in place of scaling to [-1, 1]."""
    embedding: int = 512
    """The embedding's length. The grid's is its last width for each 16x16 pixels."""
    widths: tuple[int, ...] = (64, 128, 128, 384)
    """The grid backbone's layers. The second halves the map, and the last is 1x1."""
    augment: Augmentation = "paper"
    """paper is four draws of small changes and a crop; poses only shifts and stretches."""
    centres: Centres = "learned"
    """learned has one for each identity. paired draws two images of each, as each other's."""
    margin: float = 0.5
    """Radians that are added to the angle between an image and its own centre."""
    scale: float = 48.0
    """Turns cosines into logits."""
    impostor_weight: float = 1.0
    """A factor on the cosines of other centres. Above 1, a batch's few stand in for the rare."""
    optimizer: Optimizer = "sgd"
    """sgd has a momentum of 0.9."""
    rate: float = 1e-2
    """The optimizer's full rate."""
    weight_decay: float = 5e-4
    """The optimizer's."""
    schedule: Schedule = "cosine"
    """How the rate falls: cosine is PCE-Palm's, and steps LSAP-PV's, at 2/3 and 5/6 of the run."""
    warmup: float = 1 / 50
    """The first share of the run, in which the rate rises."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), get_args(choices))
        for name, (least, most) in _RANGES.items():
            check_range(name, getattr(self, name), least, most)
        checked_count("embedding", self.embedding, _LARGEST_EMBEDDING)
        check_widths("widths", self.widths, fewest=3)
        if (self.pretrained or self.stage is not None) and self.backbone in OUR_BACKBONES:
            raise ValueError(
                f"only timm's models take --pretrained or --stage, not {self.backbone}"
            )
        if self.stage is not None:
            check_range("stage", self.stage, 0, _LAST_STAGE)
        gridded = self.backbone == "grid" or self.stage is not None
        if gridded and self.size not in range(2 * CELL, _LARGEST_GRID + 1, CELL):
            wanted = f"a multiple of {CELL} from {2 * CELL} to {_LARGEST_GRID}"
            raise ValueError(f"size must be {wanted} for a grid, got {self.size}")
        if self.batch < (fewest := 4 if self.centres == "paired" else 2):
            raise ValueError(f"batch must be at least {fewest}, got {self.batch}")

    @property
    def stream_ids(self) -> int:
        """Without learned centres, an identity costs nothing."""
        return 20_000 if self.centres == "paired" else super().stream_ids


_CHOICES = {
    "augment": Augmentation,
    "centres": Centres,
    "optimizer": Optimizer,
    "schedule": Schedule,
}
_RANGES = {
    "margin": (0, math.pi / 2),
    "scale": (1e-3, 1000),
    "impostor_weight": (1e-3, 1000),
    "rate": (1e-12, 10),
    "weight_decay": (0, 10),
    "warmup": (0, 0.9),
}


def with_margin(cosines: Tensor, margin: float) -> Tensor:
    """Return cos(θ + margin). Past θ = π - margin it is mirrored, so that it goes on falling."""
    sines = (1 - cosines.square()).clamp(min=1e-12).sqrt()
    turned = cosines * math.cos(margin) - sines * math.sin(margin)
    return torch.where(cosines > -math.cos(margin), turned, -turned - 2)


def arcface(own: Tensor, others: Tensor, barred: Tensor, config: RecognizerConfig) -> Tensor:
    """Of (B,) cosines to own centres and (B, K) to all, of which the `barred` are no rivals."""
    rivals = (others * config.impostor_weight).masked_fill(barred, -math.inf)
    logits = config.scale * torch.cat([with_margin(own, config.margin)[:, None], rivals], 1)
    return -logits.log_softmax(1)[:, 0].mean()


_SMALL = RecognizerConfig(
    steps=2500,
    batch=64,
    size=128,
    backbone="grid",
    local_contrast=True,
    augment="poses",
    centres="paired",
    margin=0.1,
    scale=8.0,
    impostor_weight=7.0,
    optimizer="muon",
    rate=8e-3,
    weight_decay=0.05,
    schedule="linear",
    warmup=0.05,
)
# By (fine-tuning, streamed). A few palms are soon learned by heart, so a set's length is in epochs.
_SMALL_CHANGES: dict[tuple[bool, bool], dict[str, Any]] = {
    (False, True): {},
    (False, False): {"steps": None, "epochs": 40.0},
    (True, True): {"steps": 250, "rate": 2e-3},
    (True, False): {"steps": None, "epochs": 10.0, "rate": 2e-3},
}
_PRETRAINING_EPOCHS = 25


class RecognizerRecipe(Recipe[RecognizerConfig]):
    presets: ClassVar[Mapping[Preset, Any]] = {
        "paper": RecognizerConfig(epochs=50, batch=128, size=224),
        "small": _SMALL,
    }
    labelled, colour = True, False
    model: Recognizer

    @classmethod
    def defaults(
        cls, preset: Preset, *, init: Model[Any] | None, streamed: bool
    ) -> RecognizerConfig:
        config: RecognizerConfig = cls.presets[preset]
        if preset == "small":
            config = replace(config, **_SMALL_CHANGES[init is not None, streamed])
        elif streamed and init is None:
            config = replace(config, epochs=_PRETRAINING_EPOCHS, warmup=1 / _PRETRAINING_EPOCHS)
        return config if init is None else replace(config, **asdict(init.spec))

    def __init__(self, config: RecognizerConfig, facts: DataFacts) -> None:
        super().__init__(config, facts)
        if facts.identities < 2:
            raise ValueError("a recognizer needs at least two palms to tell apart")
        self.model = Recognizer(config.spec(RecognizerSpec))
        if config.pretrained and isinstance(self.model.backbone, TimmNetwork):
            self.model.backbone.load_pretrained()
        if config.centres == "learned":
            if facts.identities * self.model.dimensions > _MOST_CENTRE_VALUES:
                raise ValueError(
                    f"{facts.identities:,} centres of {self.model.dimensions:,} values are too "
                    "many to learn: take fewer identities, or --centres paired"
                )
            self.centres = nn.Parameter(torch.randn(facts.identities, self.model.dimensions) * 0.01)

    def prepare(self, data: TrainingData, earlier: Mapping[str, Path]) -> None:
        if self.config.centres == "paired" and data.share < 4:  # rivals come from its own share
            raise ValueError(f"--centres paired needs a --batch of {4 * data.team.size} or more")

    def networks(self) -> Iterable[nn.Module]:
        return [self.model]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        rate, decay = self.config.rate, self.config.weight_decay
        if self.config.optimizer == "muon":
            return {"arcface": Muon(weights, rate, decay)}
        if self.config.optimizer == "adamw":
            return {"arcface": torch.optim.AdamW(weights, rate, weight_decay=decay)}
        return {"arcface": torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay)}

    def rate(self, step: int, steps: int) -> float:
        done = step / steps
        if step < (rising := int(self.config.warmup * steps + 1e-9)):
            return _FIRST_RATE + (1 - _FIRST_RATE) * step / rising
        if self.config.schedule == "steps":
            return 0.1 ** sum(done >= drop for drop in _DROPS)
        left = (steps - step) / (steps - rising)
        if self.config.schedule == "linear":
            return left
        return _LAST_RATE + (1 - _LAST_RATE) * (1 - math.cos(math.pi * left)) / 2

    def draw(self, data: TrainingData, step: int, steps: int) -> Tensors:
        batch = data.pairs(step) if self.config.centres == "paired" else data.batch(step)
        return {"images": augmented(batch.images, self.config.augment), "labels": batch.labels}

    def step(self, batch: Tensors, update: Update) -> Tensors:
        embeddings, labels = self.model(batch["images"]), batch["labels"]
        if self.config.centres == "paired":
            centres, owners = embeddings, labels
            targets = torch.arange(len(labels), device=labels.device) ^ 1
        else:
            centres, targets = F.normalize(self.centres), labels
            owners = torch.arange(len(centres), device=labels.device)
        with torch.autocast(labels.device.type, enabled=False):  # the scale would magnify rounding
            cosines = embeddings @ centres.T
            own = cosines.gather(1, targets[:, None])[:, 0]
            loss = arcface(own, cosines, labels[:, None] == owners, self.config)
        update("arcface", loss)
        return {"arcface": loss, "cosine": own.mean()}

    def sheet(self, model: Model[Any], batch: Tensors) -> Tensor | None:
        """The batch, as it was augmented."""
        images = batch["images"]
        shown = images[torch.arange(math.prod(_SHEET_SHAPE)) % len(images)]
        return shown.reshape(*_SHEET_SHAPE, *images.shape[1:])
