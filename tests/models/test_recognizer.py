"""The recognizer's networks."""

import cv2
import numpy as np
import pytest
import torch

from fastpalm.metrics import cosine
from fastpalm.models.grid_net import GridNet, LocalContrast
from fastpalm.models.recognizer import Recognizer, RecognizerSpec
from fastpalm.ops import lfeb
from fastpalm.synth import crease_palms

GRID = RecognizerSpec("grid", 64, local_contrast=True, widths=(8, 8, 16))


def count(spec):
    with torch.device("meta"):
        return sum(weight.numel() for weight in Recognizer(spec).parameters())


@pytest.mark.parametrize(
    ("backbone", "size", "millions", "digits"),
    [("mobilefacenet", 224, 1.27, 2), ("iresnet50", 128, 47.5, 1), ("iresnet50", 112, 43.6, 1)],
)
def test_published_sizes(backbone, size, millions, digits):
    bare = count(RecognizerSpec(backbone, size, lfeb=False))
    assert round(bare / 1e6, digits) == millions
    assert count(RecognizerSpec(backbone, size)) == bare + 1


@pytest.mark.parametrize(
    "spec",
    [
        GRID,
        RecognizerSpec("mobilefacenet", 23, embedding=7),
        RecognizerSpec("iresnet50", 17, embedding=7),
        RecognizerSpec("test_resnet", 40, embedding=7),
        RecognizerSpec("test_vit", 32, embedding=7),
        RecognizerSpec("test_resnet", 48, stage=2),
    ],
    ids=lambda spec: spec.backbone,
)
def test_grey_images_of_any_size_and_type_give_unit_embeddings(spec):
    torch.manual_seed(0)
    model, images = Recognizer(spec), torch.randint(256, (3, 1, 50, 70), dtype=torch.uint8)
    assert all(layer.training for layer in model.modules())
    for layer in model.modules():
        layer.momentum = 1  # one batch gives the norms their statistics
    model(images)
    embeddings = model.eval().encode(images)
    assert embeddings.shape == (3, model.dimensions)
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(3))
    torch.testing.assert_close(model(images[1:2] / 255), embeddings[1:2], atol=1e-4, rtol=0)
    torch.testing.assert_close(model.score(embeddings, embeddings), cosine(embeddings, embeddings))


def test_the_backbone_sees_the_enhanced_image_from_minus_one_to_one():
    model, images = Recognizer(RecognizerSpec("mobilefacenet", 32)), torch.rand(2, 1, 32, 32)
    model.backbone = torch.nn.Flatten()
    wanted = lfeb(images * 2 - 1, torch.ones(1), polarity="dark").flatten(1)
    torch.testing.assert_close(model(images), wanted / wanted.norm(dim=1, keepdim=True))


def test_local_contrast_follows_opencvs_blurs_and_forgets_the_light():
    images, contrast = crease_palms([0], [0]), LocalContrast(128)
    grey = images[0, 0].numpy()
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 4)
    wanted = detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 8.4) + 255**-2)
    with torch.autocast("cpu"):
        found = contrast(images)
    inner = np.s_[24:-24, 24:-24]  # ours blurs at a quarter of the size, and has other borders
    np.testing.assert_allclose(found[0, 0][inner], wanted[inner], rtol=0.02, atol=0.04)
    torch.testing.assert_close(contrast(images + 0.1), found, atol=1e-3, rtol=0)
    assert contrast(torch.full_like(images, 0.7)).abs().max() < 1e-3


def test_the_grid_takes_away_what_its_training_images_share():
    torch.manual_seed(0)
    network, images = GridNet(32, (8, 8, 8)), torch.randn(8, 1, 32, 32)
    for _ in range(150):
        trained = network(images)
    torch.testing.assert_close(network.eval()(images), trained, atol=1e-3, rtol=0)
    torch.testing.assert_close(trained.view(8, 4, 8).norm(dim=2), torch.ones(8, 4))


def test_the_name_follows_the_weights():
    model = Recognizer(GRID)
    before = model.name
    assert model.eval().name == before
    model.lfeb.scale.data += 1e-6
    assert model.name != before


def test_bad_input_is_refused():
    model = Recognizer(GRID)
    with pytest.raises(ValueError, match="eval mode"):
        model.encode(torch.zeros(2, 1, 64, 64))
    with pytest.raises(ValueError, match="must be grey"):
        model(torch.zeros(2, 3, 64, 64))
    for name in ("resnet0", "hf-hub:timm/resnet18", "local-dir:."):
        with pytest.raises(ValueError, match="there is no backbone"):
            Recognizer(RecognizerSpec(name, 64))
    with pytest.raises(ValueError, match=r"timm cannot make resnet18\.unheard"):
        Recognizer(RecognizerSpec("resnet18.unheard", 64))
    with pytest.raises(ValueError, match="timm cannot make test_resnet"):
        Recognizer(RecognizerSpec("test_resnet", 64, stage=9))
    with pytest.raises(ValueError, match="test_vit does not take a size of 8"):
        Recognizer(RecognizerSpec("test_vit", 8))
