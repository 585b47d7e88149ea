"""A recipe with every kind of state that the loop must keep, and next to no arithmetic."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import nn

from fastpalm.models.model import Model
from fastpalm.runs.weights import MODELS
from fastpalm.train import Observer, Saving
from fastpalm.train.catalogue import RECIPES
from fastpalm.train.recipe import Config, Recipe

OFTEN = Saving(log_every=2, checkpoint_seconds=0)


@dataclass(frozen=True)
class ToySpec:
    channels: int
    widths: tuple[int, ...] = (4,)


class ToyModel(Model):
    spec_type = ToySpec

    def __init__(self, spec):
        super().__init__(spec)
        width = spec.widths[0]
        self.layers = nn.Sequential(
            nn.Conv2d(spec.channels, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.Dropout(0.1),
            nn.Conv2d(width, spec.channels, 3, padding=1),
        )

    def forward(self, images):
        return self.layers(images)


@dataclass(frozen=True, kw_only=True)
class ToyConfig(Config):
    fails_at: int = -1


class ToyRecipe(Recipe):
    presets: ClassVar = {"small": ToyConfig(steps=12, batch=4, size=8, ema=0.9)}

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.model = ToyModel(ToySpec(facts.channels))
        self.critic = nn.Conv2d(facts.channels, 2, 3)
        self.register_buffer("past", torch.zeros(()))

    def networks(self):
        return [self.model, self.critic]

    def optimizers(self):
        return {
            "model": torch.optim.Adam(self.model.parameters(), 1e-2),
            "critic": torch.optim.SGD(self.critic.parameters(), 1e-2, momentum=0.9),
        }

    def rate(self, step, steps):
        return 0.99**step

    def draw(self, data, step, steps):
        images = data.batch(step).images
        return {"images": images * (torch.nan if step == self.config.fails_at else 1)}

    def step(self, batch, update):
        made = self.model(batch["images"] + torch.randn_like(batch["images"]) * self.past)
        self.past.lerp_(batch["images"].mean(), 0.5)
        update("critic", critic := self.critic(made.detach()).square().mean())
        update("model", fit := (made - batch["images"]).square().mean() + self.critic(made).mean())
        return {"critic": critic, "fit": fit}

    def sheet(self, model, batch):
        return torch.stack([batch["images"], model(batch["images"]).clamp(0, 1)])


class StopAt(Observer):
    """Interrupts a recipe just after it has taken a step."""

    def __init__(self, step, recipe="palm-gan"):
        self.step, self.recipe, self.training = step, recipe, False

    def say(self, text):
        self.training = f": {self.recipe} on" in text

    def progress(self, done, total):
        if self.training and done == self.step:
            raise KeyboardInterrupt


def install(setitem=dict.__setitem__):
    """Put the toy in Palm-GAN's place."""
    setitem(MODELS, "palm-gan", f"{__name__}:ToyModel")
    setitem(RECIPES, "palm-gan", f"{__name__}:ToyRecipe")


def write_set(folder, palms=3, shots=4, seed=0, channels=1, side=32):
    generator = np.random.default_rng(seed)
    for palm in range(palms):
        (folder / f"p{palm}").mkdir(parents=True)
        for shot in range(shots):
            pixels = generator.integers(0, 256, (side, side, channels), np.uint8)
            cv2.imwrite(str(folder / f"p{palm}" / f"{shot}.png"), pixels)
    return folder
