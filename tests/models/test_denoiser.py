from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler, UNet2DModel
from scipy import fft, ndimage

from fastpalm.models.noise_schedule import NoiseSchedule
from fastpalm.models.whitening import Whitening
from fastpalm.train.batches import DataFacts
from fastpalm.train.recipes.diffusion import DiffusionRecipe
from tests.train.tiny.diffusion import CHANGES, OTHER


def test_the_papers_network_has_its_size_and_one_attention():
    unet = DiffusionRecipe(DiffusionRecipe.presets["paper"], DataFacts(1, 1, 4, 1)).model.unet
    assert round(sum(x.numel() for x in unet.parameters()) / 1e6, 1) == 21.7
    assert unet.class_embedding.weight.shape == (4, 256)
    assert [x.heads for x in unet.modules() if hasattr(x, "heads")] == [4]


def test_blocks_attention_and_the_net_start_at_zero():
    config = replace(DiffusionRecipe.presets["small"], **CHANGES | OTHER)
    model = DiffusionRecipe(config, DataFacts(1, 3, 1, 1)).model
    zeroed = [name for name, x in model.unet.named_parameters() if x.ndim > 1 and not x.any()]
    assert len(zeroed) == (2 + 2 + 4) + 1 + 1  # blocks down, in the middle and up
    noisy, zeros = torch.randn(2, 3, 16, 16), torch.zeros(2, dtype=torch.int64)
    for out in model(noisy, noisy[:, :1], zeros, zeros):
        assert torch.equal(out, torch.zeros_like(noisy))


@pytest.mark.parametrize("widths", [(8, 8), (16, 32)], ids=["plain", "fused"])
def test_our_blocks_give_what_diffusers_own_do(widths):
    torch.manual_seed(0)
    config = replace(DiffusionRecipe.presets["small"], **CHANGES | OTHER | {"widths": widths})
    ours = DiffusionRecipe(config, DataFacts(1, 1, 2, 1)).model.unet
    theirs = UNet2DModel.from_config(ours.config)
    ours.load_state_dict(theirs.state_dict())
    x, results = torch.randn(2, 2, 16, 16), []
    for unet in (ours, theirs):
        out = unet.eval()(x, torch.tensor([3, 900]), torch.tensor([0, 1])).sample
        out.square().mean().backward()
        results.append({"": out} | {name: x.grad for name, x in unet.named_parameters()})
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-3)


def test_schedules_are_the_papers():
    curve = np.cos((np.arange(1001) / 1000 + 0.008) / 1.008 * np.pi / 2) ** 2
    cosine = np.minimum(1 - curve[1:] / curve[:-1], 0.999)
    for name, betas in (("cosine", cosine), ("linear", np.linspace(1e-4, 0.02, 1000))):
        schedule = NoiseSchedule(name, "noise")
        np.testing.assert_allclose(schedule.signal.flatten() ** 2, np.cumprod(1 - betas), 1e-4)
        assert schedule.beta(700, 699) == pytest.approx(betas[700])


@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_noising_and_targets_are_those_of_diffusers(prediction):
    torch.manual_seed(0)
    (clean, noise), t = torch.randn(2, 3, 1, 4, 4), torch.tensor([0, 400, 990])
    ours = NoiseSchedule("cosine", prediction)
    theirs = DDPMScheduler(beta_schedule="squaredcos_cap_v2")
    noisy, target = ours.noised(clean, noise, t), ours.target(clean, noise, t)
    wanted = noise if prediction == "noise" else theirs.get_velocity(clean, noise, t)
    torch.testing.assert_close(noisy, theirs.add_noise(clean, noise, t), atol=1e-4, rtol=0)
    torch.testing.assert_close(target, wanted, atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.denoised(noisy, target, t), clean, atol=1e-4, rtol=0)


def test_whitening_flattens_each_styles_spectrum_and_is_undone():
    noise = np.random.default_rng(0).normal(size=(400, 3, 16, 16))
    styles = torch.arange(400) % 2
    images = torch.tensor(ndimage.gaussian_filter(noise, (0, 0.5, 0.7, 0.7))).float()
    images = (0.3 + 0.1 * images + styles.view(-1, 1, 1, 1) * (0.3 + 0.05 * images)).clamp(0, 1)
    whitening = Whitening(2, 3, 16)
    whitening.fit(zip(images.split(64), styles.split(64), strict=True))
    with torch.autocast("cpu"):
        white = whitening.encode(images, styles)
        torch.testing.assert_close(whitening.decode(white, styles), images, atol=1e-5, rtol=0)
    for style in (0, 1):
        spectra = fft.dctn(white[style::2].numpy(), axes=(1, 2, 3), norm="ortho")
        np.testing.assert_allclose((spectra**2).mean(0)[:, :12, :12], 1, atol=1e-3)
    plain = whitening.decode(torch.zeros(2, 3, 16, 16), styles[:2]).mean((1, 2, 3))
    assert plain.tolist() == pytest.approx([0.3, 0.6], abs=0.01)


def test_one_flat_image_is_whitened_to_finite_values():
    whitening, black, style = Whitening(1, 1, 16), torch.zeros(1, 1, 16, 16), torch.tensor([0])
    whitening.fit([(black, style)])
    assert whitening.encode(black, style).abs().max() < 0.1
