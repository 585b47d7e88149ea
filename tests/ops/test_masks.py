"""Every backend's top-fraction masks against a sort."""

import math

import pytest
import torch
from hypothesis import strategies as st

from fastpalm import ops
from fastpalm.ops.options import PRESETS
from tests.ops import line_oracle as oracle
from tests.ops.line_cases import (
    assert_near,
    dtypes,
    for_random,
    layouts,
    noise,
    placed,
    seeds,
    shapes,
)

DISTRIBUTIONS = {
    "normal": lambda x: x,
    "few-levels": lambda x: x.round(),  # has -0 too
    "sparse": lambda x: (x - 1.5).clamp(min=0),
    "nearly-equal": lambda x: 1 + 1e-6 * x,
    "wide": lambda x: x.sign() * (3 * x).clamp(max=10).exp(),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_binarize_top_is_exact(target, distribution):
    @for_random(
        target, shape=shapes, seed=seeds, dtype=dtypes, layout=layouts, percent=st.integers(1, 100)
    )
    def _(shape, seed, dtype, layout, percent):
        x = DISTRIBUTIONS[distribution](noise(shape, seed)).to(dtype)
        mask = ops.binarize_top(placed(x, target, layout), percent / 100, backend=target.backend)
        assert mask.dtype == dtype
        keep = -(-percent * shape[2] * shape[3] // 100)
        assert torch.equal(mask.cpu().double(), oracle.top_mask(x.double(), keep))


@pytest.mark.parametrize(
    ("fraction", "kept"),
    [
        (0.1, 10),
        (0.07, 7),
        (0.101, 11),
        (1e-9, 1),
        (1, 99),
        (0.10000000149011612, 10),
        (0.123456789, 13),
    ],
)
def test_fractions_count_as_written(target, fraction, kept):
    x = torch.arange(100.0, device=target.device).view(1, 1, 10, 10)
    assert ops.binarize_top(x, fraction, backend=target.backend).sum() == kept


def test_a_large_plane_is_exact(target):
    x = noise((1, 1, 370, 361))
    mask = ops.binarize_top(placed(x, target), backend=target.backend)
    assert torch.equal(mask.cpu().double(), oracle.top_mask(x, 13357))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
def test_pcem_thresholds_the_unrounded_energy(target, preset, dtype):
    x = (noise((1, 2, 40, 50)) * 30 + 128).clamp(0, 255).to(dtype)
    mask = ops.pcem(placed(x, target), fraction=0.2, preset=preset, backend=target.backend)
    assert mask.dtype == (torch.float32 if dtype == torch.uint8 else dtype)
    energy = oracle.crease_responses(x.double(), preset).max(2).values
    assert torch.equal(mask.cpu().double(), oracle.top_mask(energy, 400))


def test_bytes_are_read_as_255ths(target):
    x = (noise((1, 1, 20, 30)) * 30 + 128).to(torch.uint8)
    expected = oracle.crease_responses(x.double() / 255, "paper").max(2).values
    assert_near(ops.crease_energy(placed(x, target), backend=target.backend), expected, scale=0.2)


@pytest.mark.parametrize("preset", ["paper", "release-labels"])
def test_round_off_marks_nothing(target, preset):
    levels = torch.tensor([0, 0.1, 0.73, -3.3, 201.7]).view(5, 1, 1, 1)
    flat = placed(levels.expand(5, 1, 20, 24), target).requires_grad_()
    mask = ops.pcem(flat, preset=preset, backend=target.backend)
    assert not mask.any()
    assert not torch.autograd.grad(mask.sum(), flat)[0].any()

    # Fewer than a tenth of the pixels have any energy, so the threshold falls among the rest.
    dot = torch.full((1, 1, 70, 190), 0.73)
    dot[..., 3, 3] = 0.1
    mask = ops.pcem(placed(dot, target), preset=preset, backend=target.backend)
    assert mask[0, 0, 3, 3] == 1
    assert not mask[..., 35:].any()

    ramp = torch.linspace(-0.3, 0.9, 190).expand(1, 1, 20, 190)
    mask = ops.pcem(placed(ramp, target), fraction=0.6, preset=preset, backend=target.backend)
    assert not mask[..., 31:-31].any()


def surrogate(x, keep):
    threshold = x.detach().flatten(2).topk(keep).values[..., -1, None, None]
    spread = x.detach().amax((2, 3), keepdim=True) - x.detach().amin((2, 3), keepdim=True)
    return torch.sigmoid(32 * (x - threshold) / spread)


@pytest.mark.parametrize("gain", [1, 1e-4])
def test_the_gradient_is_the_documented_sigmoid(target, gain):
    x, upstream = gain * noise((1, 2, 15, 21)), noise((1, 2, 15, 21), 1)
    keep = math.ceil(15 * 21 / 10)
    for op, soft in (
        (ops.binarize_top, lambda x: surrogate(x, keep)),
        (ops.pcem, lambda x: surrogate(oracle.crease_responses(x, "paper").max(2).values, keep)),
    ):
        ours, exact = placed(x, target).requires_grad_(), x.double().requires_grad_()
        (grad,) = torch.autograd.grad(
            op(ours, backend=target.backend), ours, placed(upstream, target)
        )
        (expected,) = torch.autograd.grad(soft(exact), exact, upstream.double())
        assert_near(grad, expected, scale=32 * expected.abs().max().item())  # the sigmoid's gain


@pytest.mark.parametrize("op", [ops.binarize_top, ops.pcem])
def test_a_vanishing_plane_has_a_finite_gradient(op):
    x = (noise((1, 1, 12, 12)) * 1e-38).requires_grad_()
    assert torch.autograd.grad(op(x).sum(), x)[0].isfinite().all()


def test_a_flat_plane_has_no_mask_and_no_gradient(target):
    x = torch.full((1, 1, 4, 5), 2.0, device=target.device, requires_grad=True)
    mask = ops.binarize_top(x, backend=target.backend)
    assert not mask.any()
    assert not torch.autograd.grad(mask.sum(), x)[0].any()
