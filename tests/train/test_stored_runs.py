"""Runs of format version 1 must keep opening and resuming, and keep their names.

If this fails, what users have stored no longer fits: undo the change, or migrate their runs.
"""

import hashlib
from dataclasses import asdict

import pytest
import torch

from fastpalm.train.batches import DataFacts
from fastpalm.train.catalogue import recipe_named

FORMAT_1 = {
    "recognizer": ("95f93c4d", "031ff1fd"),
    "pce-creases": ("da67e691", "722443d8"),
    "pce-texture": ("f9a3d6c4", "f32bfd68"),
    "palm-gan": ("1c3906d8", "d529709f"),
    "vpem": ("c7c634cd", "b5eca7fb"),
    "diffusion": ("3809dbbd", "aa2193cc"),
}


def layout(name, preset):
    """Hash what a run's files hold besides numbers: its settings, its spec, and tensors' shapes."""
    kind = recipe_named(name)
    config = kind.presets[preset]
    recipe = kind(config, DataFacts(10, 1, 1, 100))
    shapes = sorted((key, tuple(x.shape)) for key, x in recipe.state_dict().items())
    stored = sorted(asdict(config).items()), recipe.model.described(), shapes
    return hashlib.sha256(repr(stored).encode()).hexdigest()[:8]


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_run_has_the_layout_of_format_1(name, monkeypatch):
    for fill in ("uniform_", "normal_"):  # of 100 million weights that are not looked at
        monkeypatch.setattr(torch.Tensor, fill, lambda self, *_, **__: self)
    assert (layout(name, "paper"), layout(name, "small")) == FORMAT_1[name]
