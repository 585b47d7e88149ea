"""Each loss against its equation, worked in another way."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from fastpalm.models.pce_images import crease_masks
from fastpalm.ops import crease_energy
from fastpalm.train import losses


def seeded(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_lsgan_sums_each_scales_mean():
    scores = [torch.tensor([[1.0, 3.0], [0.0, 2.0]]), torch.tensor([[0.5], [-1.0]])]
    assert losses.least_squares(scores, 1) == (0 + 4 + 1 + 1) / 4 + (0.25 + 4) / 2
    assert losses.telling_apart(scores) == (0 + 4) / 2 + 0.25 + (0 + 4) / 2 + 1


@pytest.mark.parametrize("temperature", [1.0, 0.07])
def test_patch_nce_is_equation_3(temperature):
    queries, keys = (seeded(2, 5, 3, seed=seed).mul(0.5).requires_grad_() for seed in (0, 1))
    total = 0.0
    for image_queries, image_keys in zip(queries.tolist(), keys.tolist(), strict=True):
        for place, query in enumerate(image_queries):
            powers = [math.exp(np.dot(query, key) / temperature) for key in image_keys]
            total -= math.log(powers[place] / sum(powers))
    loss = losses.patch_nce(queries, keys, temperature)
    assert loss.item() == pytest.approx(total / 10, rel=1e-5)
    loss.backward()
    assert queries.grad.any()
    assert keys.grad is None


def test_kl_is_the_divergence_of_two_normals():
    mean, log_variance = seeded(3, 8), seeded(3, 8, seed=1)
    expected = kl_divergence(Normal(mean, log_variance.exp().sqrt()), Normal(0, 1)).sum() / 3
    torch.testing.assert_close(losses.kl_from_normal(mean, log_variance), expected)


def test_the_cycle_loss_is_the_share_of_pixels_whose_masks_differ():
    real, fake = seeded(2, 3, 256, 256), seeded(2, 3, 256, 256, seed=1)

    def top_tenth(images):
        grey = torch.einsum("c,nchw->nhw", torch.tensor([0.299, 0.587, 0.114]), images)
        energy = crease_energy(grey[:, None], backend="reference").numpy().reshape(2, -1)
        return energy >= np.sort(energy)[:, -6554, None]

    expected = (top_tenth(real) != top_tenth(fake)).mean()
    masks = crease_masks(real)
    assert losses.mask_cycle(fake, masks, "paper").item() == pytest.approx(expected, abs=1e-4)
    assert losses.mask_cycle(real * 0.5 + 0.25, masks, "paper") < 1e-4  # light plays no part


def test_the_soft_cycle_loss_compares_scaled_energy_with_the_pce_image():
    palms, masks = seeded(1, 1, 256, 256).tanh(), (seeded(1, 1, 256, 256, seed=1) > 1).float()
    energy = crease_energy((palms + 1) / 2, preset="release-loss").numpy().clip(1e-4, 1)
    expected = np.abs((1 - 2 * energy / energy.max()) - (1 - 2 * masks.numpy())).mean()
    assert losses.soft_cycle(palms, masks).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("labels", ["paper", "release-labels", "no-lines"])
def test_descending_the_cycle_loss_draws_the_creases(labels):
    masks = crease_masks(seeded(1, 1, 32, 32), labels)
    palm = seeded(1, 1, 32, 32, seed=1).requires_grad_()
    optimizer, history = torch.optim.Adam([palm], 0.2), []
    for _ in range(20):
        history.append(losses.mask_cycle(palm, masks, labels))
        optimizer.zero_grad()
        history[-1].backward()
        optimizer.step()
    assert history[-1] < 0.7 * history[0]
