"""The recognizer's augmentation, against Pillow's changes of one image."""

import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from fastpalm.data.augment import CHANGES, augmented, drawn_amounts, moved, recoloured

PIXELS = np.random.default_rng(0).integers(60, 180, (24, 24), np.uint8)


def only(name, amount):
    return {each: torch.tensor([amount if each == name else 0.0]) for each in CHANGES}


@pytest.mark.parametrize(
    ("name", "amount", "pillow", "levels"),
    [
        ("nothing", 1.0, lambda x: x, 0),
        ("colour", 0.12, lambda x: ImageEnhance.Color(x).enhance(1.12), 0),
        ("brightness", 0.12, lambda x: ImageEnhance.Brightness(x).enhance(1.12), 1),
        ("contrast", -0.12, lambda x: ImageEnhance.Contrast(x).enhance(0.88), 1.1),
        ("sharpness", 0.12, lambda x: ImageEnhance.Sharpness(x).enhance(1.12), 1.1),
        ("posterise", 1.0, lambda x: ImageOps.posterize(x, 7), 0),
        ("autocontrast", 1.0, ImageOps.autocontrast, 1),
    ],
)
def test_tones_are_pillows(name, amount, pillow, levels):
    found = recoloured(torch.from_numpy(PIXELS)[None, None] / 255, only(name, amount))[0, 0] * 255
    wanted = np.asarray(pillow(Image.fromarray(PIXELS)))
    assert np.abs(found.numpy() - wanted)[1:-1, 1:-1].max() <= levels + 1e-3


@pytest.mark.parametrize(
    ("name", "amount", "crop", "x", "y"),
    [
        ("nothing", 0.0, 0.0, 0.5 / 1.1, 0.3 / 1.1),
        ("nothing", 0.0, 1.0, 1 - 0.5 / 1.1, 1 - 0.7 / 1.1),
        ("shift x", 0.12, 0.0, 0.5 / 1.1 + 0.12, 0.3 / 1.1),
        ("shear y", 0.04, 0.0, 0.5 / 1.1, 0.32 / 1.1),
        ("turn", math.pi / 2, 0.0, -0.3 / 1.1, 0.5 / 1.1),
    ],
)
def test_where_a_pixel_reads(name, amount, crop, x, y):
    ramp = torch.linspace(-0.9, 0.9, 10).expand(10, 10)
    found = moved(torch.stack([ramp, ramp.T])[None], only(name, amount), torch.full((1, 2), crop))
    assert found[0, :, 6, 7].tolist() == pytest.approx([x, y], abs=1e-5)  # at (0.5, 0.3)


def test_four_draws_of_one_to_four_quarters():
    torch.manual_seed(0)
    amounts = drawn_amounts(50_000, torch.device("cpu"))
    quarters = amounts["shift x"] / CHANGES["shift x"] * 4
    torch.testing.assert_close(quarters, quarters.round())
    assert quarters.mean() == pytest.approx(0, abs=0.03)
    assert quarters.var() == pytest.approx(4 / 12 * (1 + 4 + 9 + 16) / 4, rel=0.04)
    assert (amounts["posterise"] > 0).float().mean() == pytest.approx(1 - (11 / 12) ** 4, abs=0.01)


@pytest.mark.parametrize("kind", ["paper", "poses"])
def test_each_image_changes_in_its_own_way_and_none_is_mirrored(kind, device):
    torch.manual_seed(0)
    ramps = torch.linspace(0.2, 0.8, 32, device=device).expand(200, 1, 32, 32)
    found = augmented(ramps, kind)
    assert found.shape == ramps.shape
    assert 0 <= found.min() <= found.max() <= 1
    assert len(found.flatten(1).unique(dim=0)) == 200
    assert (found[..., 20] > found[..., 11]).all()
    assert augmented(torch.zeros_like(ramps), kind).eq(0).all()
    assert augmented(ramps, "none") is ramps
