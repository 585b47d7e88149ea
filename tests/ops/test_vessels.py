import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fastpalm.ops import Absorption, Skin, rasterize_vessels
from fastpalm.ops.vessels import transmittance


def oracle(points, radii, view, skin, absorption, height, width):
    """Every vessel against every pixel, layer by layer, for autograd to differentiate."""
    water, melanin, blood, collagen = absorption
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    pixels = torch.stack([columns, rows], -1).double() + 0.5
    images = []
    for vessels, sizes, camera, (x1, x2, dermis, c_me, c_b, c_co, gain) in zip(
        points, radii, view, skin.T, strict=True
    ):
        mu = [
            (1 - c_me) * water,
            c_me * melanin,
            (1 - c_b - c_co) * water + c_b * blood + c_co * collagen,
        ]
        scale = torch.linalg.svdvals(camera[:2, :3]).prod().sqrt()
        image = torch.zeros(height, width, dtype=torch.float64)
        for ends, radius in zip(vessels @ camera[:, :3].T + camera[:, 3], sizes, strict=True):
            x3 = min(max(ends[:, 2].mean(), 0), dermis)
            darkness = torch.exp(-gain * (mu[0] * x1 + mu[1] * x2 + mu[2] * x3))
            start, way, across = ends[0, :2], ends[1, :2] - ends[0, :2], 2 * radius * scale
            t = ((pixels - start) @ way / (way @ way)).clamp(0, 1)
            distance = (pixels - start - t[..., None] * way).norm(dim=-1)
            coverage = torch.minimum(across / 2 + 0.5 - distance, across.clamp(max=1))
            image = torch.maximum(image, darkness * coverage.clamp(min=0))
        images.append(image)
    return torch.stack(images)[:, None]


def scene(seed, batch=2, count=4):
    """Points, radii, view, skin (7, B) and absorption (4,). Some vessels lie outside the dermis."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low, high, *shape):
        return low + (high - low) * torch.rand(shape, generator=generator)

    view = torch.tensor([[2.0, 0, 0, 1], [0, 1.5, 0, 1], [0, 0, 0.5, -0.7]])
    view = view + uniform(-0.2, 0.2, batch, 3, 4)
    skin = uniform(0.2, 1, 7, batch) * torch.tensor([0.2, 0.05, 3, 0.4, 0.05, 0.3, 1.5])[:, None]
    return (
        uniform(0, 8, batch, count, 2, 3),
        uniform(0.1, 1, batch, count),
        view,
        skin,
        uniform(0.1, 1, 4),
    )


def draw(points, radii, view, skin, absorption, size=16, **options):
    absorption = Absorption(*absorption)
    return rasterize_vessels(
        points, radii, view, Skin(*skin), size, absorption=absorption, **options
    )


@settings(max_examples=8)
@given(
    st.integers(0, 2**31),
    st.integers(1, 2),
    st.integers(1, 5),
    st.integers(1, 20),
    st.integers(1, 20),
)
def test_values_and_gradients_match_the_oracle(target, seed, batch, count, height, width):
    inputs = scene(seed, batch, count)
    ours = [x.to(target.device, copy=True).requires_grad_() for x in inputs]
    exact = [x.double().requires_grad_() for x in inputs]
    image, expected = (
        draw(*ours, (height, width), backend=target.backend),
        oracle(*exact, height, width),
    )
    torch.testing.assert_close(image.cpu().double(), expected, atol=2e-5, rtol=0)
    weights = torch.randn(image.shape, generator=torch.Generator().manual_seed(seed))
    image.backward(weights.to(target.device))
    expected.backward(weights.double())
    for x, wanted in zip(ours, exact, strict=True):
        torch.testing.assert_close(x.grad.cpu().double(), wanted.grad, atol=5e-4, rtol=1e-3)


def test_gradients_match_finite_differences_and_reach_every_input():
    inputs = [x.double().requires_grad_() for x in scene(1, 1, 5)]
    assert torch.autograd.gradcheck(draw, inputs, fast_mode=True)
    points, radii, view, skin, absorption = torch.autograd.grad(draw(*inputs).sum(), inputs)
    assert points.abs().sum((0, 1, 2)).all()
    assert all(gradient.all() for gradient in (view, skin, absorption))
    assert radii.any()


def test_attenuation_is_equations_3_and_4_worked_by_hand(target):
    # mu1 = 0.8 x 2 = 1.6, mu2 = 0.2 x 30 = 6 and mu3 = 0.74 x 2 + 0.01 x 50 + 0.25 x 0.4 = 2.08.
    # Through 0.1, 0.015 and 0.5 mm, that is 0.16 + 0.09 + 1.04 = 1.29.
    skin = Skin(*torch.tensor([0.1, 0.015, 2, 0.2, 0.01, 0.25, 1], device=target.device)[:, None])
    absorption = Absorption(water=2, melanin=30, blood=50, collagen=0.4)
    points = torch.tensor([[[[0, 4, 0.5], [8, 4, 0.5]]]], device=target.device)
    radii, view = torch.full_like(points[..., 0, 0], 2), torch.eye(3, 4, device=target.device)[None]
    image = rasterize_vessels(
        points, radii, view, skin, 8, absorption=absorption, backend=target.backend
    )
    assert image[0, 0, :, 3].tolist() == pytest.approx([0, 0, *[math.exp(-1.29)] * 4, 0, 0])
    above, below = transmittance(points.new_tensor([[-1, 9]]), skin, absorption)[0].tolist()
    assert (above, below) == pytest.approx((math.exp(-0.25), math.exp(-0.25 - 2.08 * 2)))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    "place", [(0, (1, 2, 0, 0)), (0, (1, 2, 1, 2)), (1, (1, 0)), (2, (1, 2, 3))]
)
def test_a_value_that_is_not_finite_spoils_its_own_image_alone(device, place, bad):
    inputs = [x.to(device) for x in scene(0)]
    before = draw(*inputs)
    inputs[place[0]][place[1]] = bad
    after = draw(*inputs)
    assert torch.equal(after[0], before[0])
    assert after[1].isnan().any()


def test_dots_padding_and_a_collapsed_view_have_finite_gradients(target):
    points, radii, view, skin, absorption = inputs = [x.to(target.device) for x in scene(0)]
    points[0, 0, 1], radii[0, 1], view[1] = points[0, 0, 0], 0, 0
    image = draw(*(x.requires_grad_() for x in inputs), backend=target.backend)
    image.sum().backward()
    assert image.isfinite().all()
    assert all(x.grad.isfinite().all() for x in (points, radii, view, skin, absorption))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_only_at_the_end(device, dtype):
    inputs = [x.to(device, dtype) for x in scene(2)]
    wide = draw(*(x.float() for x in inputs))
    assert torch.equal(draw(*inputs), wide.to(dtype))
    with torch.autocast(device, dtype):
        assert torch.equal(draw(*(x.float() for x in inputs)), wide)


def test_empty_batches_and_images_with_no_vessel(device):
    assert draw(*(x.to(device) for x in scene(0, batch=0))).shape == (0, 1, 16, 16)
    assert not draw(*(x.to(device) for x in scene(0, count=0))).any()


def test_compiles_whole(device):
    compiled = torch.compile(draw, fullgraph=True, dynamic=True, backend="eager")
    for batch in (2, 3):
        inputs = [x.to(device).requires_grad_() for x in scene(3, batch, 5)]
        images = compiled(*inputs), draw(*inputs)
        torch.testing.assert_close(*images)
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), inputs) for x in images))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"points": torch.zeros(2, 4, 2, 2)}, ValueError, r"points must have shape \(B, S, 2, 3\)"),
        ({"points": torch.zeros(2, 4, 2, 3).long()}, TypeError, "points must be one of"),
        ({"radii": torch.zeros(2, 5)}, ValueError, r"radii must have shape \(2, 4\)"),
        ({"view": torch.eye(4)}, ValueError, r"view must have shape \(2, 3, 4\)"),
        ({"skin": torch.ones(7, 2)}, TypeError, "skin must be of type Skin"),
        ({"skin": Skin(*torch.ones(7, 3))}, ValueError, r"skin.epidermis must have shape \(2,\)"),
        ({"absorption": {"water": 1}}, TypeError, "absorption must be of type Absorption"),
        ({"absorption": Absorption(blood=-1)}, ValueError, "absorption.blood must be finite"),
        ({"size": 0}, ValueError, "size must be"),
    ],
)
def test_bad_input_is_named(change, error, message):
    points, radii, view, skin, _ = scene(0)
    arguments = {"points": points, "radii": radii, "view": view, "skin": Skin(*skin), "size": 8}
    with pytest.raises(error, match=message):
        rasterize_vessels(**arguments | change)
