import numpy as np
import pytest
import scipy.linalg
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch_fidelity import FeatureExtractorInceptionV3

from fastpalm.metrics import Extractor, frechet_distance
from fastpalm.metrics.subsets import spread_over_palms
from tests.metrics import dinov2

random_dinov2 = dinov2.random_dinov2


def features(count, width, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, width)) @ rng.normal(size=(width, width)) + rng.normal(
        size=width
    )


@pytest.mark.filterwarnings("ignore:Matrix is")  # singular, where samples are few
@pytest.mark.parametrize(
    ("counts", "error"), [((200, 90), 1e-11), ((10, 90), 1e-6), ((7, 12), 1e-6), ((2, 24), 1e-6)]
)
def test_it_equals_the_formula_with_scipys_matrix_root(counts, error):
    first, second = (features(count, 24, seed) for seed, count in enumerate(counts))
    a, b = np.cov(first.T), np.cov(second.T)
    wanted = np.sum((first.mean(0) - second.mean(0)) ** 2)
    wanted += np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    first, second = torch.tensor(first), torch.tensor(second)
    assert frechet_distance(first, second) == pytest.approx(wanted, rel=error)
    assert frechet_distance(second, first) == pytest.approx(wanted, rel=error)


def test_few_samples_lose_no_digits():
    first = torch.tensor(features(9, 300, 0))
    assert frechet_distance(first, first) == pytest.approx(0, abs=1e-9)
    assert frechet_distance(first, first + 0.1) == pytest.approx(3, abs=1e-9)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (torch.ones(1, 3), "N > 1"),
        (torch.ones(4, 2), "equally wide"),
        (torch.full((4, 3), torch.nan), "NaN"),
    ],
)
def test_bad_features_are_named(bad, cause):
    with pytest.raises(ValueError, match=cause):
        frechet_distance(torch.ones(4, 3), bad)


@pytest.mark.parametrize(("count", "each"), [(4, [1, 1, 1, 1]), (10, [1, 3, 3, 3]), (99, None)])
def test_a_choice_of_images_is_even_over_palms(count, each):
    labels = torch.arange(4).repeat_interleave(torch.tensor([1, 30, 3, 5]))
    chosen = spread_over_palms(labels, count)
    assert torch.equal(chosen, chosen.unique())
    assert labels[chosen].bincount().tolist() == (each or [1, 30, 3, 5])


def test_dinov2_from_a_file_is_timms_network_on_imagenets_scale(random_dinov2):
    file, net = random_dinov2
    images = torch.randint(256, (5, 1, 28, 28), dtype=torch.uint8)
    extractor = Extractor(weights=file, side=28, precision="float32")
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    torch.testing.assert_close(extractor(images), net((images / 255 - mean) / deviation))
    assert extractor.name == "DINOv2 ViT-S/14 at 28"
    large = F.interpolate(images, 40)
    assert torch.equal(extractor(large), extractor((large.expand(-1, 3, -1, -1) + 0.3) / 255))
    with pytest.raises(ValueError, match=r"lie in \[0, 1\]"):
        extractor(images / 127.5 - 1)


def test_inception_from_a_file_is_torch_fidelitys_network(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # random weights, in place of a download
        patch.setattr(torch, "load", lambda *_, **__: None)
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        net = FeatureExtractorInceptionV3("random", ["2048"], "no file")
    for weight in net.parameters():
        weight *= 6**0.5 if weight.ndim == 4 else 1  # or the image fades out on its way
    torch.save(net.state_dict(), tmp_path / "inception.pth")
    image = torch.randint(256, (1, 1, 32, 32), dtype=torch.uint8)
    found = Extractor("inception", weights=tmp_path / "inception.pth")(image)
    torch.testing.assert_close(found, net(image.repeat(1, 3, 1, 1))[0])


class Pickled:
    def __reduce__(self):
        return print, ("unpickled",)


@pytest.mark.parametrize("network", ["dinov2", "inception"])
def test_other_files_are_refused_and_never_unpickled(network, tmp_path, capsys, random_dinov2):
    torch.save(Pickled(), tmp_path / "object.pth")
    save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors")
    for name in ("object.pth", "other.safetensors"):
        with pytest.raises(ValueError, match=f"{name} does not hold the weights of {network}"):
            Extractor(network, weights=tmp_path / name)
    assert "unpickled" not in capsys.readouterr().out
    with pytest.raises(ValueError, match="is not a file"):
        Extractor(network, weights=tmp_path / "missing")


def test_a_failed_download_names_the_way_round(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ValueError, match="give --weights FILE"):
        Extractor()
