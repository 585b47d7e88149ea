"""The networks of PCE-Palm and VPEM."""

import cv2
import numpy as np
import pytest
import torch

from fastpalm.models.layers import BlurPool, Emphasis
from fastpalm.models.pce_images import crease_masks, pce_images
from fastpalm.models.pce_texture import TextureRenderer, TextureSpec
from fastpalm.models.vpem import Vpem, VpemSpec


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def renderer(levels=7):
    sizes = {"size": 128, "widths": (4,) * levels, "encoder_widths": (4, 4), "encoder_size": 128}
    switches = {"norm": True, "bilinear": False, "grain": False, "emphasis": 0.0}
    return TextureRenderer(TextureSpec(**sizes, **switches, channels=3, latent=8, labels="paper"))


@pytest.mark.parametrize("side", [8, 9])
def test_blur_pool_is_the_binomial_filter_at_every_other_pixel(side):
    x, taps = torch.rand(1, 1, side, side), np.array([1, 2, 1]) / 4
    blurred = cv2.sepFilter2D(x[0, 0].numpy(), -1, taps, taps, borderType=cv2.BORDER_REFLECT_101)
    np.testing.assert_allclose(BlurPool()(x)[0, 0], blurred[::2, ::2], atol=1e-6)


def test_emphasis_scales_the_cosine_transform_and_its_inverse_undoes_it():
    x, rates = torch.rand(1, 1, 16, 16), np.arange(16) / 16
    sharp = Emphasis(16, 8.0)(x)
    expected = cv2.dct(x[0, 0].numpy()) * np.hypot(1, 8 * np.hypot(rates[:, None], rates))
    np.testing.assert_allclose(cv2.dct(sharp[0, 0].numpy()), expected, atol=1e-4)
    torch.testing.assert_close(Emphasis(16, 8.0, inverse=True)(sharp), x)


def test_a_pce_image_is_dark_on_a_dark_line():
    palm = 0.5 + 0.01 * torch.rand(1, 1, 64, 64)
    palm[..., 20, :] -= 0.2
    image = pce_images(crease_masks(palm), 64)
    assert (image[..., 20, :] == -1).all()
    assert image.mean() == pytest.approx(0.8, abs=0.001)


def test_images_that_are_neither_grey_nor_rgb_are_refused():
    with pytest.raises(ValueError, match="1 or 3 channels, got 4"):
        crease_masks(torch.rand(1, 4, 8, 8))


def test_the_renderer_treats_each_image_alone_in_either_mode():
    model, patterns, z = renderer(), torch.rand(3, 1, 128, 128), torch.randn(3, 8)
    noise = torch.randn(3, model.generator.noise_count)
    together = model.train()(patterns, z, noise)
    alone = model.eval()(patterns[1:2], z[1:2] * 5, noise[1:2])  # z's length plays no part
    torch.testing.assert_close(alone, together[1:2], atol=1e-4, rtol=0)


def test_dropout_stays_on_from_the_fifth_level_and_the_noise_planes_start_silent():
    patterns, z = torch.rand(1, 1, 128, 128), torch.randn(1, 8)
    shallow, deep = renderer(5).eval(), renderer(7).eval()
    assert torch.equal(shallow(patterns, z), shallow(patterns, z))
    assert not torch.equal(deep(patterns, z), deep(patterns, z))
    planes, dropouts = sum(4**level for level in range(1, 7)), 4 * (8**2 + 4**2)
    assert deep.generator.noise_count == planes + dropouts
    shallow.generator.inner.noise_gain.data += 1
    assert not torch.equal(shallow(patterns, z), shallow(patterns, z))


@pytest.mark.parametrize("shape", [(2, 1, 32, 32), (1, 3, 50, 20), (2, 1, 7, 9), (0, 1, 32, 32)])
@pytest.mark.parametrize("light", [False, True])
def test_vpem_answers_at_the_size_of_its_input(shape, light):
    switches = {"norm": not light, "tanh": not light, "folded": light}
    spec = VpemSpec(size=32, widths=(4, 8), blocks=1, emphasis=8.0, **switches)
    found = Vpem(spec).patterns(torch.rand(shape))
    assert found.shape == (shape[0], 1, *shape[2:])
    assert ((found >= 0) & (found <= 1)).all()
