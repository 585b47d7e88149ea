"""The steps of pce-creases, pce-texture and vpem, against their equations written out in full."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fastpalm.models.pce_images import crease_masks
from fastpalm.train import losses
from fastpalm.train.batches import DataFacts
from fastpalm.train.recipes.pce_creases import PceCreasesRecipe
from fastpalm.train.recipes.pce_texture import PceTextureRecipe
from fastpalm.train.recipes.vpem import FakePool, VpemRecipe
from tests.train.tiny import pce_creases, pce_texture, vpem

TINY = {
    PceCreasesRecipe: pce_creases.CHANGES,
    PceTextureRecipe: pce_texture.CHANGES,
    VpemRecipe: vpem.CHANGES,
}
PLAIN = {"random_z": False, "augment": 0.0, "adaptive": False}


def built(kind, preset="paper", channels=1, **changes):
    """Return a recipe of tiny sizes but the preset's weights, and a batch for it."""
    torch.manual_seed(0)
    config = replace(kind.presets[preset], **TINY[kind] | changes)
    recipe = kind(config, DataFacts(1, channels, 1, 8))
    recipe._render = lambda patterns: 0.25 + patterns / 2
    shape = config.batch, channels, config.read_size, config.read_size
    data = SimpleNamespace(
        device=torch.device("cpu"),
        seed=0,
        batch=lambda step, part=0: SimpleNamespace(images=torch.rand(shape)),
        numbers=lambda step: np.arange(config.batch),
    )
    return recipe, recipe.draw(data, 0, 10)


def asked(recipe, batch):
    """Return a step's terms, and the losses that it descends, in order. No weight moves."""
    updates = {}
    torch.manual_seed(1)
    terms = recipe.step(batch, lambda name, loss: updates.update({name: loss}))
    torch.manual_seed(1)
    return terms, updates


def squared(scores, target):
    return sum(F.mse_loss(score, torch.full_like(score, target)) for score in scores)


def moved_by(loss, network):
    grads = torch.autograd.grad(loss, list(network.parameters()), None, True, allow_unused=True)
    return any(grad is not None and grad.any() for grad in grads)


def millions(network):
    return sum(weight.numel() for weight in network.parameters()) / 1e6


def test_the_paper_presets_have_the_releases_sizes():
    with torch.device("meta"):
        creases, texture, veins = (
            kind(kind.presets["paper"], DataFacts(1, 3, 1, 8)) for kind in TINY
        )
    assert round(millions(creases.model), 2) == 11.37
    assert round(millions(creases.discriminator), 2) == 2.76
    assert creases.model.encoder.tap_widths == [1, 64, 128, 256, 256]
    assert round(millions(texture.model.encoder), 2) == 2.59
    # The release counts 55.8. The layers that it is known to use, counted by hand, come to 55.7.
    downs = 1 * 64 + 64 * 128 + 128 * 256 + 256 * 512 + 4 * 512 * 512
    ups = 512 * 512 + 3 * 1024 * 512 + 1024 * 256 + 512 * 128 + 256 * 64 + 128 * 3
    modulated, style = 64 + 2 * (128 + 256 + 4 * 512), 9 * 128 + 129 * 128
    biases_and_noise_gains = modulated + 64 + 512 + 3 + 7
    by_hand = 16 * (downs + ups) + modulated * (2 * 128 + 2) + style + biases_and_noise_gains
    assert millions(texture.model.generator) == by_hand / 1e6 == pytest.approx(55.8, rel=0.002)
    assert round(millions(texture.discriminators), 2) == 3.46
    # The release's 11.38 has three channels at each end, where ours has one.
    assert round(millions(veins.model.to_pattern) + 2 * 2 * 64 * 49 / 1e6, 2) == 11.38
    assert round(millions(veins.discriminators[0]), 2) == 2.76


def test_stage_1_descends_equation_4_after_its_discriminator():
    recipe, batch = built(PceCreasesRecipe, patches=4096, size=16, temperature=0.5)
    torch.nn.init.normal_(recipe.model.decoder.layers[-1].weight)
    _, updates = asked(recipe, batch)
    curves, labels = batch["sources"].chunk(2)
    encoder, critic = recipe.model.encoder, recipe.discriminator

    def translated(x):
        return recipe.model.decoder(x, encoder(x)[-1])

    def nce(source):
        taps = zip(
            recipe.projections.mlps, encoder(translated(source)), encoder(source), strict=True
        )
        each = []
        for mlp, *maps in taps:
            for pair in zip(*maps, strict=True):
                queries, keys = (F.normalize(mlp(x.flatten(1).T), eps=1e-7) for x in pair)
                each.append(F.cross_entropy(queries @ keys.T / 0.5, torch.arange(len(keys))))
        return sum(each) / len(each)

    fooled = critic(translated(curves))
    expected = {
        "discriminator": (squared(critic(labels), 1) + squared(fooled, 0)) / 2,
        "generator": squared(fooled, 1) + nce(curves) / 2 + nce(labels) / 2,
    }
    assert list(updates) == list(expected)
    torch.testing.assert_close(updates, expected, rtol=1e-4, atol=0)


def test_stage_2_descends_equation_8_before_its_discriminator():
    recipe, batch = built(PceTextureRecipe, channels=3, **PLAIN)
    _, updates = asked(recipe, batch)
    palms, critic = batch["palms"], recipe.discriminators[0]
    masks = crease_masks(palms)
    mean, log_variance = recipe.model.encoder(palms)
    z = mean + torch.randn(2, 8) * log_variance.exp().sqrt()
    fakes = recipe.model.generator(1 - 2 * F.avg_pool2d(masks, 8), z)
    expected = {
        "generator": 10 * (fakes - palms).abs().mean()
        + squared(critic(fakes), 1)
        + 0.01 * losses.kl_from_normal(mean, log_variance)
        + (crease_masks(fakes) != masks).float().mean(),
        "discriminator": squared(critic(palms), 1) + squared(critic(fakes), 0),
    }
    assert list(updates) == list(expected)
    torch.testing.assert_close(updates, expected, rtol=1e-4, atol=0)


def test_vpem_descends_the_paired_cyclegans_loss():
    recipe, batch = built(VpemRecipe, margin=0, mirror=False, ink=1.0)
    _, updates = asked(recipe, batch)
    pattern = batch["patterns"] * 2 - 1
    image, draw, read = pattern / 2, recipe.model.to_image, recipe.model.to_pattern
    of_images, of_patterns = recipe.discriminators
    fooled = of_images(draw(pattern)) + of_patterns(read(image))
    expected = {
        "generator": squared(fooled, 1)
        + 5 * (F.l1_loss(draw(read(image)), image) + F.l1_loss(read(draw(pattern)), pattern))
        + 5 * (F.l1_loss(draw(pattern), image) + F.l1_loss(read(image), pattern))
        + 2.5 * (F.l1_loss(draw(image), image) + F.l1_loss(read(pattern), pattern)),
        "discriminator": (squared(of_images(image) + of_patterns(pattern), 1) + squared(fooled, 0))
        / 2,
    }
    torch.testing.assert_close(updates, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("cycle", ["masks", "soft"])
def test_the_cycle_loss_reaches_the_generator_through_our_kernels(cycle):
    recipe, batch = built(PceTextureRecipe, "small", cycle=cycle, **PLAIN)
    loss = asked(recipe, batch)[0]["cycle"]
    nodes, names = [loss.grad_fn], set()
    while nodes and not names & {"pcemBackward", "filter_maxBackward"}:
        names.add((node := nodes.pop(0)).name())
        nodes += [after for after, _ in node.next_functions if after is not None]
    assert nodes, names
    generator = recipe.model.generator
    assert all(moved_by(loss, layer) for layer in (generator.down, generator.style, generator.up))


def test_the_latent_loss_trains_the_generator_alone():
    recipe, batch = built(PceTextureRecipe, "small", random_z=True)
    terms, _ = asked(recipe, batch)
    assert moved_by(terms["latent"], recipe.model.generator)
    assert not moved_by(terms["latent"], recipe.model.encoder)
    assert not moved_by(terms["cycle"], recipe.model.encoder)  # it is on the random branch


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (PceCreasesRecipe, {"lfeb": "none"}),
        (PceCreasesRecipe, {"lfeb": "release"}),
        (PceCreasesRecipe, {"family": "bezier"}),
        (PceCreasesRecipe, {"family": "no-templates"}),
        (PceCreasesRecipe, {"labels": "no-lines"}),
        (PceTextureRecipe, {"labels": "release-labels"}),
        (PceTextureRecipe, {"cycle_weight": 0.0}),
        (PceTextureRecipe, {"augment": 0.0, "adaptive": False}),
        (PceTextureRecipe, {"bilinear": True}),
        (VpemRecipe, {"paired_weight": 0.0}),
        (VpemRecipe, {"ink": 1.0}),
        (VpemRecipe, {"cycle_weight": 0.0, "pool": 0}),
    ],
)
def test_each_switch_changes_the_generators_loss(kind, changes):
    before, after = (asked(*built(kind, "small", **x))[1]["generator"] for x in ({}, changes))
    assert after.isfinite()
    assert after != before


@pytest.mark.parametrize("preset", ["paper", "small"])
@pytest.mark.parametrize("kind", TINY)
@pytest.mark.parametrize("count", [1, 3])
def test_any_batch_gives_every_weight_a_finite_gradient(kind, preset, count):
    recipe, batch = built(kind, preset, batch=count)
    _, updates = asked(recipe, batch)
    for name, optimizer in recipe.optimizers().items():
        grads = torch.autograd.grad(updates[name], optimizer.param_groups[0]["params"], None, True)
        assert all(grad.isfinite().all() for grad in grads)
    state = copy.deepcopy(recipe.state_dict())
    sheet = recipe.sheet(recipe.model, batch)
    assert len(sheet) == count
    assert 0 <= sheet.min() < sheet.max() <= 1
    torch.testing.assert_close(recipe.state_dict(), state, rtol=0, atol=0)


def test_the_rate_holds_for_half_the_run_and_then_falls_to_the_papers():
    recipe, _ = built(PceCreasesRecipe)
    rates = [2e-4 * recipe.rate(step, 60) for step in (0, 30, 45, 60)]
    assert rates == pytest.approx([2e-4, 2e-4, (2e-4 + 1e-6) / 2, 1e-6])


@pytest.mark.parametrize("count", [1, 4, 9])
def test_the_pool_fills_and_then_trades_half_its_fakes(count):
    torch.manual_seed(0)
    pool, fakes = FakePool(8, 1), torch.arange(1.0, 721).view(-1, count, 1, 1, 1)
    shown = torch.stack([pool(batch) for batch in fakes]).flatten()
    fakes = fakes.flatten()
    assert torch.equal(shown[:8], fakes[:8])
    assert (shown <= fakes).all()
    assert shown.min() > 0  # never an empty place
    assert (shown != fakes).float().mean() == pytest.approx(min(8 / count, 1) / 2, abs=0.06)
    assert pool.images.unique().numel() == 8


@pytest.mark.parametrize(
    ("preset", "changes", "length"),
    [
        ("paper", {}, (None, 60)),
        ("paper", {"epochs": 2}, (None, 2)),
        ("paper", {"steps": 7}, (7, None)),
        ("small", {"steps": 7}, (7, None)),
        ("small", {"steps": 7, "renderer_steps": 9}, (9, None)),
    ],
)
def test_a_short_vpem_run_has_a_short_renderer(preset, changes, length):
    config = replace(VpemRecipe.presets[preset], seed=3, **changes)
    recipe, renderer = VpemRecipe.earlier_runs(config)["renderer"]
    assert (recipe, renderer.seed, renderer.steps, renderer.epochs) == ("pce-texture", 3, *length)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (PceTextureRecipe, {"size": 100}, "size must be a multiple of 32"),
        (PceTextureRecipe, {"widths": (8,)}, "length of widths"),
        (PceTextureRecipe, {"widths": (8, 0)}, "each of widths"),
        (PceTextureRecipe, {"encoder_shrink": 32}, "at least 256 for these encoder_widths"),
        (PceTextureRecipe, {"augment": 1.5}, "augment must"),
        (PceTextureRecipe, {"l1_weight": -1.0}, "l1_weight must"),
        (PceTextureRecipe, {"betas": (0.5, 1.0)}, "betas must"),
        (PceCreasesRecipe, {"size": 16}, "at least 32 for these discriminator_widths"),
        (PceCreasesRecipe, {"temperature": 0.0}, "temperature must"),
        (PceCreasesRecipe, {"family": "veins"}, "family must"),
        (PceCreasesRecipe, {"final_rate": 1.0}, "final_rate must"),
        (VpemRecipe, {"margin": -1}, "margin must"),
        (VpemRecipe, {"pool": -1}, "pool must"),
        (VpemRecipe, {"renderer_steps": 0}, "renderer_steps must"),
    ],
)
def test_nonsense_is_refused(kind, changes, message):
    with pytest.raises(ValueError, match=message):
        replace(kind.presets["small"], **changes)


@pytest.mark.parametrize("preset", ["paper", "small"])
@pytest.mark.parametrize("kind", TINY)
def test_the_smallest_size_that_is_let_through_trains(kind, preset):
    for size in range(1, 33):
        try:
            replace(kind.presets[preset], **TINY[kind] | {"size": size})
        except ValueError:
            continue
        assert all(loss.isfinite() for loss in asked(*built(kind, preset, size=size))[1].values())
        return
    pytest.fail("no size is let through")
