"""What every kind of pattern promises."""

import functools
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from fastpalm.ops.cpu import instruction_sets, use_instruction_set
from fastpalm.synth import (
    PatternDataset,
    crease_patterns,
    crease_strokes,
    native,
    vein_patterns,
    vein_strokes,
)

KINDS = {
    "bezier": (crease_patterns, crease_strokes, {}),
    "polynomial": (crease_patterns, crease_strokes, {"family": "polynomial"}),
    "veins": (vein_patterns, vein_strokes, {}),
}
IDS, SAMPLES = [3, 3, 0, 2**40, -7, 3], [0, 1, 5, 2, 2**50, 0]


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def patterns(kind):
    return functools.partial(KINDS[kind][0], **KINDS[kind][2])


@pytest.fixture
def strokes(kind):
    return functools.partial(KINDS[kind][1], **KINDS[kind][2])


def same(a, b):
    pairs = zip(vars(a).values(), vars(b).values(), strict=True)
    return all(x is y or torch.equal(x.cpu(), y.cpu()) for x, y in pairs)


@pytest.mark.parametrize("size", [1, 37, 256, 700])
def test_patterns_are_dark_on_white(patterns, device, size):
    images = patterns(IDS, SAMPLES, size=size, device=device)
    assert (images.shape, images.dtype) == ((6, 1, size, size), torch.float32)
    assert images.device.type == device
    assert images.is_contiguous()
    assert 0 <= images.min() < 1
    assert images.max() <= 1
    if size > 1:
        assert (images.flatten(1).median(1).values == 1).all()
    assert patterns([], [], size=size, device=device).shape == (0, 1, size, size)


def test_a_larger_size_is_the_same_picture(patterns):
    small, large = (patterns(IDS, SAMPLES, size=size) for size in (256, 512))
    assert (torch.nn.functional.avg_pool2d(large, 2) - small).abs().mean() < 0.003


@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.integers(0, 5) | st.integers(-(2**63), 2**63 - 1), st.integers(0, 3)),
        min_size=1,
        max_size=40,
    ),
    st.integers(-(2**70), 2**70),
    st.sampled_from([33, 101]),
)
def test_an_image_depends_on_seed_id_and_sample_alone(patterns, device, pairs, seed, size):
    draw = functools.partial(patterns, seed=seed, size=size, device=device)
    alone = torch.cat([draw([identity], [sample]) for identity, sample in pairs])
    assert torch.equal(draw(*zip(*pairs, strict=True)), alone)


def test_threads_change_no_bit(patterns):
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(patterns(range(71), [0] * 71, size=100))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)


def test_seed_id_and_sample_each_matter_and_samples_resemble_their_identity(patterns):
    count = 24
    first, second, reseeded = (
        1 - patterns(range(count), [sample] * count, seed=seed, size=32).flatten(1)
        for sample, seed in ((0, 0), (1, 0), (0, 1))
    )
    assert len(torch.cat([first, second, reseeded]).unique(dim=0)) == 3 * count
    likeness = torch.corrcoef(torch.cat([first, second, reseeded]))[:count, count:]
    assert (likeness.argmax(1) == torch.arange(count)).float().mean() > 0.6  # chance is 0.02


def test_global_state_is_neither_read_nor_changed(patterns, device):
    def states():
        return repr(
            (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
        )

    before = states()
    expected = patterns(IDS, SAMPLES, size=96, device=device)
    assert states() == before
    torch.set_default_dtype(torch.float64)
    try:
        with (
            torch.random.fork_rng([]),
            torch.autocast(device, torch.bfloat16),
            torch.device("meta"),
        ):
            torch.default_generator.manual_seed(5)
            images = patterns(IDS, SAMPLES, size=96, device=device)
    finally:
        torch.set_default_dtype(torch.float32)
    assert images.dtype == torch.float32
    assert torch.equal(images, expected)


def test_inference_mode_leaves_nothing_behind_that_autograd_refuses(strokes, device):
    with torch.inference_mode():
        strokes(IDS, SAMPLES, device=device).draw(90)
    matrix = torch.eye(3, device=device).repeat(6, 1, 1).requires_grad_()
    strokes(IDS, SAMPLES, device=device).warped(matrix).draw(90).sum().backward()
    assert matrix.grad.isfinite().all()
    assert matrix.grad.all()


@pytest.mark.parametrize("count", [6, 300])
def test_a_gpu_draws_the_same_images_and_never_waits(kind, patterns, count):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    ids, samples = [i // 2 for i in range(count)], list(range(count))
    if (
        kind == "bezier" and count > 6
    ):  # the one kind that samples on the GPU when its ids are there
        ids, samples = torch.tensor([ids, samples], device="cuda")
    patterns(ids, samples, device="cuda")  # uploads tables and compiles
    torch.cuda.set_sync_debug_mode("error")
    try:
        images = patterns(ids, samples, device="cuda")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(images.cpu(), patterns(ids, samples), atol=1e-3, rtol=0)


def test_any_flat_sequence_of_integers_will_do(patterns, device):
    expected = patterns([0, 1, 2], [4, 4, 4], size=32, device=device)
    for ids in (
        range(3),
        (0, 1, 2),
        np.arange(3, dtype=np.uint8),
        torch.arange(3, device=device).int(),
    ):
        samples = torch.tensor(4).expand(3)
        assert torch.equal(
            patterns(ids, samples, seed=np.int64(0), size=32, device=device), expected
        )
        assert list(ids) == [0, 1, 2]


def test_every_instruction_set_samples_the_same_geometry(strokes):
    expected = strokes(range(50), range(50))
    for name in instruction_sets():
        with use_instruction_set(name):
            assert same(strokes(range(50), range(50)), expected)


def test_without_the_core_identities_are_the_same_and_a_warning_says_why(strokes, monkeypatch):
    def missing():
        raise ImportError("no compiler")

    expected = strokes(range(16), range(16))
    monkeypatch.setattr(native, "core", missing)
    monkeypatch.setattr(native, "_core", functools.cache(native._core.__wrapped__))
    with pytest.warns(UserWarning, match="slow reference: no compiler") as caught:
        assert same(strokes(range(16), range(16)), expected)
    assert len(caught) == 1
    assert len(strokes([], []).control) == 0


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"ids": [0, 1]}, ValueError, "equally long, got 2 and 1"),
        ({"ids": 3}, ValueError, "ids must be a flat sequence"),
        ({"ids": [[0]]}, ValueError, "ids must be a flat sequence"),
        ({"ids": [0.5]}, TypeError, "ids must be whole numbers"),
        ({"ids": ["0"]}, TypeError, "ids must be whole numbers"),
        ({"ids": [2**64]}, TypeError, "fit 64 bits"),
        ({"samples": torch.tensor([True])}, TypeError, "samples must be whole numbers"),
        ({"samples": torch.tensor([1.0])}, TypeError, "samples must be whole numbers"),
        ({"seed": 0.5}, TypeError, "seed must be a whole number"),
        ({"size": 0}, ValueError, "size must be"),
        ({"size": (8, 8)}, ValueError, "size must be"),
        ({"size": 10**5}, ValueError, "at most"),
    ],
)
def test_bad_input_is_named(patterns, change, error, message):
    with pytest.raises(error, match=message):
        patterns(**{"ids": [0], "samples": [0]} | change)


def test_a_dataset_gives_the_same_images_in_workers(kind, patterns):
    dataset = PatternDataset(KINDS[kind][0], 4, 3, seed=2, size=96, **KINDS[kind][2])
    expected = patterns([i // 3 for i in range(12)], [0, 1, 2] * 4, seed=2, size=96)
    images, labels = map(
        torch.cat, zip(*DataLoader(dataset, 5, num_workers=2, timeout=120), strict=True)
    )
    assert torch.equal(images, expected)
    assert labels.tolist() == [i // 3 for i in range(12)]
    assert torch.equal(dataset[-2][0], expected[10])
    assert len(list(dataset)) == len(dataset) == 12


def test_a_dataset_draws_a_batch_in_one_call_and_refuses_bad_options_at_once():
    sizes = []

    def counted(ids, samples):
        sizes.append(len(ids))
        return crease_patterns(ids, samples, size=8)

    list(DataLoader(PatternDataset(counted, 5, 2), 4))
    assert sizes == [0, 4, 4, 2]
    with pytest.raises(ValueError, match="family must be one of"):
        PatternDataset(crease_patterns, 5, 2, family="spline")
    with pytest.raises(ValueError, match="samples must be"):
        PatternDataset(crease_patterns, 5, 0)
