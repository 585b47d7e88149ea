"""PCE-Palm's stream: an image depends on (seed, id, sample) alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from fastpalm.generate import pce
from fastpalm.generate.pce import PceSampling, PceStream
from fastpalm.train.batches import DataFacts
from fastpalm.train.recipes.pce_creases import PceCreasesRecipe
from fastpalm.train.recipes.pce_texture import PceTextureRecipe
from tests.train.tiny import pce_creases, pce_texture

IDS, SAMPLES = [5, -(2**62), 5, 9, 5, 2**63 - 1], [0, 0, 1, 3, 0, 7]


def stream(seed=0, preset="small", creases=None, precision="float32", **sampling):
    torch.manual_seed(0)
    first = replace(PceCreasesRecipe.presets[preset], **pce_creases.CHANGES | (creases or {}))
    deep = {"size": 64, "widths": (4,) * 6}  # enough levels for dropout
    second = replace(PceTextureRecipe.presets[preset], **pce_texture.CHANGES | deep)
    facts = DataFacts(1, 3, 1, 8)
    models = PceCreasesRecipe(first, facts).model, PceTextureRecipe(second, facts).model
    for weight in models[1].parameters():
        weight.data.normal_(std=0.2)  # so that every noise plane counts
    return PceStream(*models, seed, PceSampling(precision=precision, **sampling))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "paper"},
        *({"creases": {"family": x}} for x in ("bezier", "no-templates")),
    ],
)
def test_batches_order_and_global_randomness_play_no_part(options):
    together, other = stream(**options)(IDS, SAMPLES), stream(**options)
    torch.manual_seed(7)
    alone = torch.cat([other([i], [s]) for i, s in zip(IDS[::-1], SAMPLES[::-1], strict=True)])
    assert together.shape == (6, 3, 64, 64)
    torch.testing.assert_close(alone.flip(0), together, atol=1e-3, rtol=0)
    for unlike in (together[2], together[3], stream(1, **options)([5], [0])[0]):
        assert (unlike - together[0]).abs().max() > 0.01


def test_bfloat16_changes_the_skin_by_round_off_and_the_creases_not_at_all():
    exact, fast = stream(), stream(precision="bfloat16")
    assert torch.equal(fast.patterns(IDS, SAMPLES), exact.patterns(IDS, SAMPLES))
    images = exact(IDS, SAMPLES)
    assert (fast(IDS, SAMPLES) - images).std() < 2 * torch.finfo(torch.bfloat16).eps * images.std()


def test_samples_share_their_creases_and_not_their_skin():
    still = stream(pose=False)
    patterns, images = still.patterns([5, 5, 6], [0, 1, 0]), still([5, 5], [0, 1])
    assert torch.equal(patterns[0], patterns[1])
    assert not torch.equal(patterns[0], patterns[2])
    assert not torch.equal(images[0], images[1])
    assert not torch.equal(*stream().patterns([5, 5], [0, 1]))


def test_stage_1_runs_once_an_identity_until_the_cache_is_full(monkeypatch):
    monkeypatch.setattr(pce, "_CACHE_BYTES", 3 * 4 * 64 * 64)
    palms, counts = stream(), []
    palms.creases.register_forward_hook(lambda _, inputs, result: counts.append(len(result)))
    first = palms([1, 2, 1, 3], [0, 0, 1, 0])
    palms([3, 1], [5, 5])
    assert counts == [3]
    palms([4], [0])  # 2 is the longest unused
    palms([1, 3, 4], [0, 0, 0])
    assert counts == [3, 1]
    torch.testing.assert_close(palms([2], [0])[0], first[1], atol=1e-3, rtol=0)
    assert counts == [3, 1, 1]
    assert len(palms(range(9), [0] * 9)) == 9  # more than it holds


def test_threads_share_a_stream(monkeypatch):
    monkeypatch.setattr(pce, "_CACHE_BYTES", 2 * 4 * 64 * 64)
    palms = stream()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: palms(IDS, SAMPLES), range(6)))
    for result in results:
        torch.testing.assert_close(result, results[0], atol=1e-3, rtol=0)


def test_no_ids_give_no_images():
    assert stream()([], []).shape == (0, 3, 64, 64)
    assert stream().patterns([], []).shape == (0, 1, 64, 64)


def test_stages_trained_on_different_labels_are_refused():
    with pytest.raises(ValueError, match="train both with the same"):
        stream(creases={"labels": "release-labels"})
