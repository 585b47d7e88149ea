"""Tiny runs of every generator, of random weights that let each input show in the image."""

import functools
from dataclasses import replace

import pytest
import torch

from fastpalm.runs.weights import save_model
from fastpalm.train.batches import DataFacts
from fastpalm.train.catalogue import recipe_named
from tests.train.tiny import tiny

GENERATORS = {
    "pce": ("pce-texture", "pce-creases"),
    "diffusion": ("diffusion",),
    "palm-gan": ("palm-gan",),
}


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    @functools.cache
    def run_of(name, channels=1, seed=0):
        kind = recipe_named(name)
        facts = DataFacts(4, channels if kind.colour else 1, 1, 8)
        torch.manual_seed(seed)
        model = kind(replace(kind.presets["small"], **tiny(name)), facts).model
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) * 0.1
        save_model(folder := tmp_path_factory.mktemp(name), model, name, "small", 0)
        return folder

    return run_of
