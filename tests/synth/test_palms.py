"""The pictures that `synth:creases` and `synth:veins` stream."""

import contextlib

import pytest
import torch

from fastpalm.metrics import CodeMatcher, verification
from fastpalm.synth import crease_palms, skin, vein_palms, vein_patterns
from fastpalm.synth.randomness import Draws, identity_keys

both = pytest.mark.parametrize("palms", [crease_palms, vein_palms])


@both
def test_an_image_depends_on_seed_id_and_sample_alone(palms, device):
    ids, samples = [7, 2**40, 7, -3], [0, 1, 5, 2**50]
    images = palms(ids, samples, seed=1)
    assert (images.shape, images.dtype) == ((4, 1, 128, 128), torch.float32)
    with torch.autocast(device):
        again = palms(torch.tensor(ids[:0:-1]), samples[:0:-1], seed=1, device=device)
    assert again.device.type == device
    torch.testing.assert_close(again.cpu(), images[1:].flip(0), atol=1e-4, rtol=0)
    assert (images[0] - images[2]).std() > 0.01
    assert (images - palms(ids, samples, seed=2)).std((1, 2, 3)).min() > 0.01


@both
def test_off_the_cpu_nothing_is_read_back(palms, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # not on meta
    assert palms([1, 1, 2], [0, 1, 2], size=224, device="meta").is_meta


@both
def test_sizes_and_bad_input(palms):
    for size in (1, 50, 224):
        images = palms([0, 1], [0, 0], size=size)
        assert images.shape == (2, 1, size, size)
        assert 0 <= images.min() <= images.max() <= 1
    assert palms([], []).shape == (0, 1, 128, 128)
    with pytest.raises(ValueError, match="size must be"):
        palms([0], [0], size=0)
    with pytest.raises(ValueError, match="equally long"):
        palms([0], [0, 1])


@both
def test_the_code_matcher_tells_the_identities_apart(palms):
    ids, matcher = torch.arange(48) // 2, CodeMatcher()
    codes = matcher.encode(palms(ids, torch.arange(48)))
    assert verification(codes, ids, score=matcher.score).rank1 > 0.9


def test_veins_lie_over_their_patterns():
    ids = list(range(8))
    images, patterns = vein_palms(ids, ids), vein_patterns(ids, ids, size=128)
    steps = images.diff(dim=2)

    def agreement(shift):
        return (steps * patterns.roll(shift, (2, 3)).diff(dim=2)).sum()

    assert all(agreement((0, 0)) > agreement(x) for x in [(0, 1), (1, 0), (0, -1), (-1, 0)])


def test_noise_has_the_strength_of_its_bands():
    draws = Draws(identity_keys(0, "test", torch.arange(64).numpy()), 2)
    windows = skin.noise_windows(((1, 3), (2, 4)), draws, 64, torch.device("cpu"))
    assert windows.std() == pytest.approx(5, rel=0.05)
    assert len(windows.flatten(1).unique(dim=0)) == 64
