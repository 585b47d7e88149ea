"""Every backend's line filters against the float64 oracle and the authors' outputs."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from fastpalm import ops
from fastpalm.ops.options import PADDINGS, POLARITIES, PRESETS, PROFILES
from tests.ops import line_oracle as oracle
from tests.ops.line_cases import (
    assert_near,
    banks,
    dtypes,
    for_random,
    layouts,
    noise,
    placed,
    seeds,
    shapes,
)


def check_against_oracle(target, op, responses, inputs, layout, finish=lambda *args: args[-1]):
    """Compare values everywhere, and gradients from the pixels whose winner is beyond doubt."""
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    stack = responses(exact[0])
    strongest = stack.max(2).values
    expected = finish(*exact, strongest)
    gap = strongest[:, :, None] - stack
    clear = ~((gap > 1e-12) & (gap < 1e-5)).any(2)
    # Directions that tie exactly here share their taps' pixels, or do so by chance.
    clear &= ((gap <= 1e-12).sum(2) == 1) | (inputs[0].dtype == torch.float32)
    upstream = noise(expected.shape, 1, inputs[0].dtype) * clear

    ours = [placed(inputs[0], target, layout), *(placed(tensor, target) for tensor in inputs[1:])]
    actual = op(*(tensor.requires_grad_() for tensor in ours))
    assert actual.dtype == inputs[0].dtype
    assert_near(
        actual, expected, actual.dtype, max(expected.abs().max(), exact[0].abs().max()).item()
    )
    grads = torch.autograd.grad(actual, ours, placed(upstream, target, layout))
    wanted = torch.autograd.grad(expected, exact, upstream.double())
    for grad, expected_grad in zip(grads, wanted, strict=True):
        summed = upstream[:, 0].numel() ** 0.5 if grad.ndim == 1 else 1
        scale = max(expected_grad.abs().max().item(), upstream.abs().max().item() * summed)
        assert_near(grad, expected_grad, grad.dtype, scale)


def check_line_energy(target, x, layout, **bank):
    check_against_oracle(
        target,
        lambda x: ops.line_energy(x, **bank, backend=target.backend),
        lambda x: oracle.responses(x, **bank),
        [x],
        layout,
    )


def check_crease_energy(target, x, layout, preset):
    check_against_oracle(
        target,
        lambda x: ops.crease_energy(x, preset=preset, backend=target.backend),
        lambda x: oracle.crease_responses(x, preset),
        [x],
        layout,
    )


def check_lfeb(target, x, layout, polarity, **bank):
    check_against_oracle(
        target,
        lambda x, scale: ops.lfeb(x, scale, polarity=polarity, **bank, backend=target.backend),
        lambda x: oracle.lfeb_responses(x, polarity, **bank),
        [x, noise(x.shape[1], 2)],
        layout,
        lambda x, scale, strongest: oracle.lfeb(x, scale, polarity, strongest),
    )


@pytest.mark.parametrize("padding", PADDINGS)
def test_line_energy(target, padding):
    @for_random(
        target,
        shape=shapes,
        seed=seeds,
        dtype=dtypes,
        layout=layouts,
        bank=banks,
        profile=st.sampled_from(PROFILES),
    )
    def _(shape, seed, dtype, layout, bank, profile):
        check_line_energy(
            target, noise(shape, seed, dtype), layout, **bank, padding=padding, profile=profile
        )


@pytest.mark.parametrize("preset", PRESETS)
def test_crease_energy(target, preset):
    @for_random(target, shape=shapes, seed=seeds, dtype=dtypes, layout=layouts)
    def _(shape, seed, dtype, layout):
        check_crease_energy(
            target, noise((1, min(shape[1], 2), *shape[2:]), seed, dtype), layout, preset
        )


@pytest.mark.parametrize("polarity", POLARITIES)
def test_lfeb(target, polarity):
    @for_random(target, shape=shapes, seed=seeds, dtype=dtypes, layout=layouts, bank=banks)
    def _(shape, seed, dtype, layout, bank):
        check_lfeb(target, noise(shape, seed, dtype) + 0.5, layout, polarity, **bank)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 1, 2, 131), (1, 1, 65, 129), (1, 1, 140, 3)])
def test_tile_edges(target, shape):
    check_crease_energy(target, noise(shape), "contiguous", "paper")
    check_crease_energy(target, noise(shape), "contiguous", "release-labels")
    check_lfeb(target, noise(shape), "contiguous", "dark")


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize("shape", [(1, 9, 33, 35), (1, 17, 16, 16)])
def test_many_channels(target, shape, layout):
    check_lfeb(target, noise(shape), layout, "bright")


@pytest.mark.parametrize(
    "bank",
    [
        {"kernel_size": 3, "directions": 256},
        {"kernel_size": 63, "directions": 5, "padding": "reflect"},
        {"kernel_size": 5, "directions": 4, "dilation": 100, "padding": "symmetric"},
    ],
    ids=["many-directions", "long-lines", "wide-dilation"],
)
def test_large_banks(target, bank):
    check_line_energy(target, noise((1, 1, 37, 23)), "contiguous", **bank)


@pytest.mark.parametrize("directions", [12, 11])
def test_inference_gives_the_values_that_training_does(target, directions):
    x = placed(noise((1, 2, 64, 128)), target)
    options = {"directions": directions, "backend": target.backend}
    assert torch.equal(
        ops.line_energy(x, **options), ops.line_energy(x.requires_grad_(), **options)
    )


def test_orientation_names_the_strongest_direction(target):
    x = noise((1, 2, 33, 40))
    index = ops.line_orientation(placed(x, target), kernel_size=9, backend=target.backend)
    stack = oracle.responses(x.double(), kernel_size=9)
    assert index.dtype == torch.uint8
    assert_near(stack.gather(2, index.cpu().long()[:, :, None])[:, :, 0], stack.max(2).values)


def test_directions_turn_clockwise_with_y_down(target):
    diagonal = torch.eye(21)[None, None]
    index = ops.line_orientation(placed(diagonal, target), kernel_size=9, backend=target.backend)
    assert index[0, 0, 10, 10] == 3


def test_ties_go_to_the_lowest_direction(target):
    flat = torch.full((1, 1, 20, 24), 0.37, device=target.device, requires_grad=True)
    options = {"kernel_size": 9, "backend": target.backend}
    assert not ops.line_orientation(flat, **options).any()
    (grad,) = torch.autograd.grad(ops.line_energy(flat, **options)[0, 0, 10, 12], flat)
    assert grad[0, 0].nonzero().tolist() == [[10, column] for column in range(8, 17)]
    # On stripes, direction k ties with its mirror image 12 - k.
    for stripes in (
        noise((1, 1, 30, 1)).expand(1, 1, 30, 30),
        noise((1, 1, 1, 30)).expand(1, 1, 30, 30),
    ):
        assert ops.line_orientation(placed(stripes, target), **options).max() <= 6


@pytest.mark.parametrize("name", ["line_energy", "crease_energy", "lfeb"])
def test_second_derivatives(target, name):
    def penalty_grads(op, x, scale):
        (grad,) = torch.autograd.grad(op(x, scale).square().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), (x, scale), materialize_grads=True)

    ours, exact = {
        "line_energy": (
            lambda x, _: ops.line_energy(x, kernel_size=9, backend=target.backend),
            lambda x, _: oracle.responses(x, 9).max(2).values,
        ),
        "crease_energy": (
            lambda x, _: ops.crease_energy(x, backend=target.backend),
            lambda x, _: oracle.crease_responses(x, "paper").max(2).values,
        ),
        "lfeb": (
            lambda x, scale: ops.lfeb(x, scale, backend=target.backend),
            lambda x, s: oracle.lfeb(
                x, s, "bright", oracle.lfeb_responses(x, "bright").max(2).values
            ),
        ),
    }[name]
    inputs = noise((1, 2, 14, 19)), noise(2, 5)
    actual = penalty_grads(ours, *(placed(tensor, target).requires_grad_() for tensor in inputs))
    expected = penalty_grads(exact, *(tensor.double().requires_grad_() for tensor in inputs))
    for grad, wanted in zip(actual, expected, strict=True):
        assert_near(grad, wanted)


def test_float64_is_exact():
    x = noise((1, 2, 9, 12), dtype=torch.float64).requires_grad_()
    scale = noise(2, 1, torch.float64).requires_grad_()
    expected = oracle.crease_responses(x, "paper").max(2).values
    torch.testing.assert_close(ops.crease_energy(x), expected, rtol=0, atol=1e-14)
    assert torch.autograd.gradcheck(ops.lfeb, (x, scale), fast_mode=True)
    assert torch.autograd.gradgradcheck(ops.lfeb, (x, scale), fast_mode=True)


def test_matches_the_authors_outputs(target, shared):
    count = 1 if target.emulated else 3
    with np.load(shared / "golden" / "line_ops.npz") as arrays:
        golden = {
            name: torch.from_numpy(arrays[name][:count, None]).to(target.device) for name in arrays
        }
    image, backend = golden["image"], target.backend

    for preset, name in (("paper", "energy_paper"), ("release-loss", "energy_k35")):
        energy = ops.crease_energy(image, preset=preset, backend=backend)
        torch.testing.assert_close(energy, golden[name], rtol=0, atol=1e-5)
    threshold = energy.flatten(2).topk(6554).values[..., -1, None, None]
    differs = ops.pcem(image, preset="release-loss", backend=backend).bool() != golden["mask_k35"]
    assert not (differs & ((energy - threshold).abs() > 1e-6)).any()

    mask, labels = (
        ops.pcem(image, preset="release-labels", backend=backend).bool(),
        golden["mask_labels"],
    )
    assert ((mask & labels).sum((2, 3)) / (mask | labels).sum((2, 3))).min() >= 0.93

    scale = torch.ones(1, device=target.device)
    enhanced = ops.lfeb(golden["lfeb_input"], scale, directions=6, polarity="dark", backend=backend)
    torch.testing.assert_close(enhanced, golden["lfeb_dark"], rtol=0, atol=1e-5)
