import importlib
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler

from fastpalm.data import read_image
from fastpalm.generate import generate_set
from fastpalm.generate.denoising import denoise, timesteps
from fastpalm.generate.diffusion import DiffusionSampling, DiffusionStream
from fastpalm.generate.noise import Noise
from fastpalm.runs.weights import save_model
from fastpalm.synth import crease_patterns, vein_patterns
from fastpalm.train.batches import DataFacts
from fastpalm.train.recipes.diffusion import DiffusionRecipe
from tests.train.tiny.diffusion import CHANGES, OTHER


def denoiser(styles=1, **changes):
    torch.manual_seed(0)
    config = replace(DiffusionRecipe.presets["small"], **CHANGES | changes)
    return DiffusionRecipe(config, DataFacts(1, 1, styles, 1)).model.eval()


def sampled(model, network, ids, samples, sampler="ancestral", steps=4, share=0, spacing="even"):
    own, shared = Noise(0, "test", ids, samples), Noise(0, "test", ids)
    options = {"sampler": sampler, "steps": steps, "spacing": spacing, "share": share}
    return denoise(model, network, own, shared, **options)


def ideal(model, deviation):
    """Return the best network there is for images of independent Gaussian values."""
    schedule = model.schedule

    def network(noisy, t):
        signal, spread = schedule.signal[t], schedule.spread[t]
        total = (signal * deviation) ** 2 + spread**2
        velocity = signal * spread * (1 - deviation**2) / total * noisy
        return velocity, (2 * deviation**2 / total - 1).expand_as(noisy)

    return network


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_all_steps_are_those_of_diffusers_ancestral_sampler(schedule, monkeypatch):
    model, keyed = denoiser(**OTHER, schedule=schedule), Noise(0, "test", [3], [1])

    def network(noisy, t):
        return 0.9 * noisy + 0.2 * (noisy + t / 100).sin(), (3 * noisy).cos()

    theirs = DDPMScheduler(trained_betas=model.schedule.betas, variance_type="learned_range")
    module = importlib.import_module(DDPMScheduler.__module__)
    wanted = keyed.normal(1, 16, 16, step=1000)
    for t in reversed(range(1000)):
        noise = keyed.normal(1, 16, 16, step=t)
        monkeypatch.setattr(module, "randn_tensor", lambda *_, noise=noise, **__: noise)
        wanted = theirs.step(torch.cat(network(wanted, t), 1), t, wanted).prev_sample
    found = sampled(model, network, [3], [1], steps=1000)
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=0)
    assert found.std() > 0.1


@pytest.mark.parametrize(
    ("sampler", "steps"), [("ancestral", 1), ("ancestral", 3), ("dpm-solver", 40)]
)
@pytest.mark.parametrize("deviation", [0.5, 1])
def test_few_steps_keep_a_gaussians_variance(sampler, steps, deviation):
    model = denoiser()
    clean = sampled(model, ideal(model, deviation), range(64), [0] * 64, sampler, steps)
    assert float(clean.std()) == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize(
    ("sampler", "steps"), [("ancestral", 1), ("ancestral", 5), ("dpm-solver", 5)]
)
@pytest.mark.parametrize("share", [0, 300, 500, 1000])
def test_sharing_counts_the_original_steps(sampler, steps, share):
    """Of a unit Gaussian's variance, the last K steps make 1 - alpha bar of step K - 1."""
    model, ids = denoiser(), range(64)
    first, second = (
        sampled(model, ideal(model, 1), ids, [n] * 64, sampler, steps, share) for n in (0, 1)
    )
    wanted = np.sin((share / 1000 + 0.008) / 1.008 * np.pi / 2) ** 2
    assert np.corrcoef(first.flatten(), second.flatten())[0, 1] == pytest.approx(wanted, abs=0.025)
    assert abs(np.corrcoef(first[1:].flatten(), second[:-1].flatten())[0, 1]) < 0.025


@pytest.mark.parametrize("spacing", ["even", "square"])
@pytest.mark.parametrize("whitened", [False, True])
def test_any_count_of_steps_falls_strictly_from_the_last(whitened, spacing):
    for count in (*range(1, 1001, 37), 999, 1000):
        times = timesteps(count, whitened, spacing)
        assert (len(times), times[0]) == (count, 999)
        assert (np.diff([*times, -1]) < 0).all()


def test_square_steps_keep_more_of_faint_detail():
    model = denoiser(**OTHER | {"prediction": "velocity"})

    def faint(noisy, t):  # and with no say in the variance, as a briefly trained network
        return ideal(model, 0.03)(noisy, t)[0], torch.full_like(noisy, -1)

    even, square = (
        float(sampled(model, faint, range(16), [0] * 16, steps=20, spacing=spacing).std())
        for spacing in ("even", "square")
    )
    assert 1.5 * even < square < 0.03


def test_a_set_of_even_steps_grows_by_even_steps_alone(tmp_path):
    save_model(tmp_path, denoiser(**OTHER), "diffusion", "small", 0)
    plain = DiffusionSampling(steps=3)
    even = {"samples": 1, "sampling": replace(plain, spacing="even")}
    generate_set(out := tmp_path / "set", tmp_path, ids=1, **even)
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["settings"]["spacing"]  # as format 1 may
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="spacing unset, not 'square'"):
        generate_set(out, tmp_path, ids=2, samples=1, sampling=replace(plain, spacing="square"))
    assert generate_set(out, tmp_path, ids=2, samples=1, sampling=plain) == 1
    generate_set(whole := tmp_path / "whole", tmp_path, ids=2, **even)
    generate_set(new := tmp_path / "new", tmp_path, ids=2, samples=1, sampling=plain)
    last, evenly, squarely = (read_image(x / "000001/000.png") / 1 for x in (out, whole, new))
    assert np.abs(last - evenly).max() <= 1 < np.abs(last - squarely).max()


def test_an_identity_keeps_one_style_and_the_style_reaches_the_image():
    model, ids = denoiser(styles=3), np.arange(300)
    model.whitening.mean[:, 0, 0, 0] = 16 * torch.tensor([0.325, 0.625, 0.925]).log()
    model.whitening.deviation.fill_(0.01)
    stream = DiffusionStream(model)
    styles = stream.styles(ids)
    assert np.bincount(styles).min() > 75
    for sample in (0, 1):
        greys = stream(ids[:8], [sample] * 8).mean((1, 2, 3))
        np.testing.assert_allclose(greys, 0.2 + 0.3 * styles[:8], atol=0.01)
    chosen = DiffusionStream(model, 0, DiffusionSampling(style=2))
    np.testing.assert_allclose(chosen(ids[:8], ids[:8]).mean((1, 2, 3)), 0.8, atol=0.01)


def test_a_run_draws_the_patterns_that_it_was_trained_for():
    ids, samples = [4, 4, 9], [0, 1, 0]
    veins, creases = denoiser(size=64, vpem="run"), denoiser(size=64)

    def drawn(model, **options):
        return DiffusionStream(model, 7, DiffusionSampling(**options)).patterns(ids, samples)

    assert torch.equal(drawn(veins), vein_patterns(ids, samples, seed=7, size=64))
    assert torch.equal(drawn(creases, patterns="veins"), drawn(veins))
    for options in ({}, {"variance": 0.5}, {"family": "bezier"}):
        wanted = crease_patterns(
            ids, samples, seed=7, size=64, **{"family": "polynomial"} | options
        )
        for found, picture in zip(drawn(creases, **options), wanted, strict=True):
            assert torch.equal(found, picture) or torch.equal(found, picture.flip(2))
    assert torch.equal(*drawn(creases, pose=False)[:2])
    assert (DiffusionStream(veins).share, DiffusionStream(creases).share) == (0, 500)


def test_without_the_skin_model_identities_have_one_contrast():
    model, ids = denoiser(size=64, vpem="run"), range(24)
    lsap, depth = (
        1 - DiffusionStream(model, 0, DiffusionSampling(projection=name)).patterns(ids, [0] * 24)
        for name in ("lsap", "depth")
    )
    assert ((lsap > 0) == (depth > 0)).float().mean() > 0.999
    typical = [torch.stack([x[x > 0.02].median() for x in ink]).log() for ink in (lsap, depth)]
    assert typical[1].std() < 0.7 * typical[0].std()
    alone = DiffusionStream(model, 0, DiffusionSampling(projection="depth")).patterns([5], [0])
    assert torch.equal(1 - alone[0], depth[5])


@pytest.mark.parametrize("sampler", ["ancestral", "dpm-solver"])
def test_sampling_reads_nothing_back(sampler):
    """A tensor on the meta device has no values to read."""
    model = denoiser(**OTHER).to("meta")
    patterns = torch.empty(2, 1, 16, 16, device="meta")

    class Empty:
        def normal(self, *shape, step):
            return torch.empty(2, *shape, device="meta")

    def network(noisy, t):
        return model(noisy, patterns, t, t)

    clean = denoise(
        model, network, Empty(), Empty(), sampler=sampler, steps=3, spacing="square", share=500
    )
    assert (clean.shape, clean.device.type) == (patterns.shape, "meta")


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 0},
        {"steps": 1001},
        {"share": -1},
        {"share": 0.5},
        {"sampler": "euler"},
        {"style": 1},
        {"family": "straight"},
        {"variance": -1.0},
        {"variance": 0.5, "family": "bezier"},
        {"variance": 0.5, "patterns": "veins"},
        {"projection": "depth"},
    ],
    ids=str,
)
def test_nonsense_is_refused_by_name_before_any_image(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DiffusionStream(denoiser(), 0, DiffusionSampling(**options))
