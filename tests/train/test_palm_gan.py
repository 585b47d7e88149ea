import copy
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from fastpalm.train.batches import DataFacts
from fastpalm.train.recipes.palm_gan import PalmGanRecipe, contrast_gap, total_variation

PAPER = PalmGanRecipe.presets["paper"]


def recipe(channels=1, **changes):
    torch.manual_seed(0)
    return PalmGanRecipe(replace(PAPER, **changes), DataFacts(1, channels, 1, 40))


def test_total_variation_is_equation_4():
    plane = torch.tensor([[0.0, 1, -1], [0.5, 0.5, 2]])
    # Down: 0.5 + 0.5 + 3. Across: 1 + 2, and 0 + 1.5.
    assert total_variation(plane[None, None]) == 8.5
    assert total_variation(torch.stack([plane, 3 * plane])[:, None].expand(-1, 3, -1, -1)) == 17


@pytest.mark.parametrize("channels", [1, 3])
def test_the_papers_networks_have_dcgans_parameters(channels):
    gan = recipe(channels)
    kernels, norms = 16 * (512 * 256 + 256 * 128 + 128 * 64 + 64 * channels), 2 * 960
    counts = [sum(x.numel() for x in network.parameters()) for network in gan.networks()]
    assert counts == [16 * 100 * 512 + kernels + norms, kernels + norms + 8192 + 1]
    assert gan.model(torch.randn(2, 100)).shape == (2, channels, 64, 64)


def test_a_step_of_the_paper_descends_equation_5():
    gan = recipe(size=16, widths=(4, 8))
    twin, losses = copy.deepcopy(gan), {}
    real, z = torch.rand(6, 1, 16, 16) * 2 - 1, torch.randn(6, 100)
    gan.step({"real": real, "z": z}, losses.__setitem__)
    fake = twin.model(z)
    of_real, of_fake = (twin.discriminator(images).sigmoid() for images in (real, fake))
    steps = F.l1_loss(fake[..., 1:], fake[..., :-1], reduction="sum")
    steps += F.l1_loss(fake[..., 1:, :], fake[..., :-1, :], reduction="sum")
    wanted = {
        "discriminator": -(of_real.log() + (1 - of_fake).log()).mean(),
        "generator": -of_fake.log().mean() + 1e-3 * steps / 6,
    }
    torch.testing.assert_close(losses, wanted)
    found = torch.autograd.grad(losses["generator"], list(gan.model.parameters()))
    torch.testing.assert_close(
        found, torch.autograd.grad(wanted["generator"], list(twin.model.parameters()))
    )


def test_the_contrast_loss_sees_the_fading_that_the_discriminator_cannot():
    judge, images = recipe(size=16, widths=(4, 8)).discriminator, torch.randn(6, 1, 16, 16) * 9
    torch.testing.assert_close(judge(images / 2), judge(images), atol=1e-4, rtol=0)
    assert contrast_gap(images, images / 2) == pytest.approx(math.log(2) ** 2, rel=1e-3)
    assert contrast_gap(images * 0, images * 0) == 0


def test_only_cooling_lowers_the_rate():
    rates = [
        [recipe(size=8, widths=(2,), cooling=share).rate(step, 8) for step in (0, 4, 6, 7)]
        for share in (0, 0.5)
    ]
    assert rates == [[1, 1, 1, 1], [1, 1, 0.5, 0.25]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size": 128}, "4 widths make a size of 64"),
        ({"widths": ()}, "widths"),
        ({"tv_weight": -1.0}, "tv_weight"),
        ({"cooling": 2.0}, "cooling"),
        ({"rate": 0.0}, "rate"),
    ],
)
def test_nonsense_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        replace(PAPER, **changes)
