"""A DINOv2 of one block and random weights, so that no test downloads anything."""

import functools

import pytest
import timm
import torch
from safetensors.torch import save_file


@pytest.fixture
def random_dinov2(monkeypatch, tmp_path):
    """Its file, and the network itself for images of 28x28."""
    create = functools.partial(timm.create_model, depth=1, embed_dim=24, init_values=1.0)
    monkeypatch.setattr(timm, "create_model", create)
    torch.manual_seed(0)
    net = create("vit_small_patch14_dinov2", img_size=28).eval()
    save_file(net.state_dict(), file := tmp_path / "dinov2.safetensors")
    return file, net
