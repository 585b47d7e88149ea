"""The rasterizers, on every backend, against a brute-force float64 oracle."""

import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from fastpalm.ops import cpu, rasterize_bezier, rasterize_segments
from tests.conftest import Target

ON_CPU = Target("cpu", "cpu")

CLOSE_CALL = 1e-3  # pixels: nearer than this to a kink or a tie, float32 may go either way


def rasterizer(control):
    return rasterize_segments if control.shape[2] == 2 else rasterize_bezier


def draw(target, control, widths, size, values=None, **more):
    """Return the image on the CPU, with a graph that leads back to the inputs."""
    more = {name: tensor.to(target.device) for name, tensor in more.items()}
    values = None if values is None else values.to(target.device)
    control, widths = control.to(target.device), widths.to(target.device)
    return rasterizer(control)(control, widths, size, values, backend=target.backend, **more).cpu()


def with_gradients(target, strokes, size, upstream=None):
    control, widths, values = leaves = [tensor.detach().requires_grad_() for tensor in strokes]
    image = draw(target, control, widths, size, values)
    if upstream is None:
        upstream = torch.linspace(-1, 2, image[0].numel()).view(image.shape[1:]).expand_as(image)
    return image.detach(), *torch.autograd.grad(image, leaves, upstream.to(image.dtype))


def random_strokes(seed, batch, count, points, size, widest=6.0):
    random = torch.Generator().manual_seed(seed)
    extent = torch.tensor(size).flip(0)
    control = torch.rand(batch, count, points, 2, generator=random) * (extent + 8) - 4
    widths = torch.rand(batch, count, generator=random) ** 2 * widest + 0.05
    return control, widths, torch.rand(batch, count, generator=random) * 2 - 0.2


def one_stroke(points, width, value=1.0):
    return (torch.tensor([[x]], dtype=torch.float32) for x in (points, width, value))


def on_curve(control, t):
    """De Casteljau's construction: (points, 2) and (T,) -> (T, 2)."""
    points, t = control.expand(len(t), -1, -1), t[:, None, None]
    while points.shape[1] > 1:
        points = points[:, :-1] + t * (points[:, 1:] - points[:, :-1])
    return points[:, 0]


def corners(control):
    """Return the chain whose chords stray at most a 16th of a pixel, by Wang's bound."""
    n, p = len(control) - 1, control.detach()
    bend = max((math.hypot(*(p[i] - 2 * p[i + 1] + p[i + 2])) for i in range(n - 1)), default=0)
    pieces = max(math.ceil(math.sqrt(2 * n * (n - 1) * bend)), 1)
    return on_curve(control, torch.linspace(0, 1, pieces + 1, dtype=torch.float64))


def centres(size):
    y, x = torch.meshgrid(
        *(torch.arange(n, dtype=torch.float64) + 0.5 for n in size), indexing="ij"
    )
    return torch.stack([x, y], -1).view(-1, 2)


def oracle_image(control, widths, values, size):
    """Return one image, for autograd to differentiate, and the pixels that are close calls."""
    chains = [corners(curve) for curve in control]
    stroke = torch.cat([torch.full((len(chain) - 1,), i) for i, chain in enumerate(chains)])
    start = torch.cat([chain[:-1] for chain in chains])[:, None]
    step = torch.cat([chain[1:] for chain in chains])[:, None] - start
    way, width = centres(size) - start, widths[stroke, None]
    t = ((way * step).sum(2) / (step * step).sum(2).clamp(min=1e-100)).clamp(0, 1)
    away = way - t[..., None] * step
    distance = away.norm(dim=2)
    depth, fullest = width / 2 + 0.5 - distance, width.clamp(max=1)
    ink = values[stroke, None] * torch.minimum(depth, fullest).clamp(min=0)
    best, first = ink.max(0)

    def winner(of):
        return of[first, torch.arange(len(first))]

    flat, same_stroke = depth > fullest + CLOSE_CALL, stroke[:, None] == stroke[first]
    harmless = flat & winner(flat) & (same_stroke | (ink == best))
    harmless |= same_stroke & ((away - winner(away)).norm(dim=2) < 1e-9)
    tied = ((ink > 0) & (ink > best - CLOSE_CALL) & ~harmless).any(0)
    kinks = (depth.abs() < CLOSE_CALL) | ((depth - fullest).abs() < CLOSE_CALL)
    unsure = tied | kinks.any(0) | (~winner(flat) & (winner(distance) < 30 * CLOSE_CALL))
    return torch.where(best > 0, best, 0).view(1, *size), unsure.view(1, *size)


def check_against_oracle(target, strokes, size, atol=5e-5):
    leaves = [tensor.double().requires_grad_() for tensor in strokes]
    images, unsure = zip(
        *(oracle_image(*each, size) for each in zip(*leaves, strict=True)), strict=True
    )
    expected = torch.stack(images)
    noise = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    upstream = torch.where(torch.stack(unsure), 0, noise)
    image, *gradients = with_gradients(target, strokes, size, upstream)
    assert_close(image.double(), expected.detach(), atol=atol, rtol=0)
    wanted = torch.autograd.grad(expected, leaves, upstream.double())
    for found, exact in zip(gradients, wanted, strict=True):
        assert_close(found.double(), exact, atol=40 * atol, rtol=1e-3)
    return wanted


@st.composite
def scenes(draw, longest=70):
    size = draw(st.integers(1, longest)), draw(st.integers(1, longest))
    seed, batch, count = (draw(st.integers(1, most)) for most in (2**31, 2, 5))
    points, widest = draw(st.integers(2, 4)), draw(st.sampled_from([6.0, 1.0, 25.0]))
    return random_strokes(seed, batch, count, points, size, widest), size


def test_values_and_gradients_match_the_oracle(target):
    @settings(max_examples=5 if target.emulated else 30)
    @given(scenes(20 if target.emulated else 70))
    def check(scene):
        check_against_oracle(target, *scene)

    check()


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
@settings(max_examples=15)
@given(scene=scenes())
def test_each_instruction_set_matches_the_oracle(name, scene):
    if name not in cpu.instruction_sets():
        pytest.skip(f"this CPU has no {name}")
    with cpu.use_instruction_set(name):
        check_against_oracle(ON_CPU, *scene)


@pytest.mark.parametrize("size", [(9, 300), (300, 9), (150, 170), (1100, 960)], ids=str)
def test_long_segments_at_every_slant_match_the_oracle(target, size):
    if target.emulated and math.prod(size) > 3000:
        pytest.skip("too slow without a GPU")
    gradients = check_against_oracle(target, random_strokes(1, 1, 4, 2, size), size, atol=2e-4)
    assert all(gradient.abs().max() > 0.5 for gradient in gradients)


def test_many_short_overlapping_segments_match_the_oracle(target):
    count, size = (12, (14, 20)) if target.emulated else (300, (48, 56))
    control, widths, values = random_strokes(2, 2, count, 2, size, widest=8)
    control[:, :, 1] = torch.lerp(control[:, :, 0], control[:, :, 1], 0.1)
    check_against_oracle(target, (control, widths, values), size)


@pytest.mark.parametrize("width", [140.0, 3000.0])
def test_the_rim_of_a_very_wide_stroke_matches_the_oracle(target, width):
    x, y = 10 - 0.4 * width, 8 - 0.3 * width  # its round end crosses the canvas
    strokes = list(one_stroke([[x - 30, y - 9], [x, y]], width, 0.7))
    by_control, *_ = check_against_oracle(target, strokes, (16, 20), atol=5e-4)
    assert by_control.abs().max() > 0.1


def test_coverage_worked_by_hand(target):
    points = torch.tensor([[[[2.5, 2.25], [6.5, 2.25]], [[1.5, 5.5], [1.5, 5.5]]]])
    image = draw(target, points, torch.tensor([[2.0, 0.4]]), (7, 10), torch.tensor([[0.5, 1.0]]))
    assert_close(image[0, 0, :5, 4], 0.5 * torch.tensor([0, 0.75, 1, 0.25, 0]))
    assert_close(image[0, 0, 2, 7], torch.tensor(0.5 * (1.5 - math.hypot(1, 0.25))))
    assert_close(image[0, 0, 5, :3], torch.tensor([0, 0.4, 0]))  # a dot, thinner than a pixel


def distances(control, pixels, span=(0.0, 1.0)):
    dense = on_curve(control.double(), torch.linspace(*span, 20_000, dtype=torch.float64))
    return torch.cat([torch.cdist(some, dense).amin(1) for some in pixels.split(200)])


@pytest.mark.parametrize(
    "points",
    [
        [[3, 250], [128, 0], [253, 250]],
        [[0, 0], [256, 256], [0, 9]],
        [[0, 256], [256, 0], [0, 0], [256, 256]],  # a cusp
        [[90, 250], [256, 3], [0, 3], [170, 250]],  # a loop
    ],
    ids=["arch", "hairpin", "cusp", "loop"],
)
def test_curves_lie_within_a_tenth_of_a_pixel(target, points):
    side = 32 if target.emulated else 256
    control, widths, _ = one_stroke(points, 2.0)
    control = control * side / 256
    image = draw(target, control, widths, side).flatten().double()
    near = torch.zeros(side + 1, side + 1)
    near[*on_curve(control[0, 0], torch.linspace(0, 1, 2000)).long().flip(1).T] = 1
    near = torch.max_pool2d(near[None], 5, 1, 2)[0, :side, :side].flatten() > 0
    exact = (1.5 - distances(control[0, 0], centres((side, side))[near])).clamp(0, 1)
    assert (image[near] - exact).abs().max() < 0.1
    assert not image[~near].any()


@pytest.mark.parametrize("points", [3, 4])
@pytest.mark.parametrize("span", [(0.2, 0.7), (0.9, 0.4), (0.5, 0.5), (-0.1, 1.1)], ids=str)
def test_span_draws_that_part_of_the_curve(target, points, span):
    control = torch.tensor([[[[2.0, 3], [20, 1], [15, 14], [4, 12]][:points]]])
    image = draw(target, control, torch.full((1, 1), 2.0), (16, 20), span=torch.tensor([[span]]))
    exact = (1.5 - distances(control[0, 0], centres((16, 20)), span)).clamp(0, 1)
    assert (image.flatten() - exact).abs().max() < 0.1


def test_gradients_through_span_match_finite_differences():
    inputs = [tensor.double() for tensor in random_strokes(3, 1, 2, 4, (12, 14))]
    inputs.append(torch.tensor([[[0.1, 0.8], [0.7, 0.3]]], dtype=torch.float64))
    assert torch.autograd.gradcheck(
        lambda control, widths, *rest: rasterize_bezier(control, widths, (12, 14), *rest),
        [tensor.requires_grad_() for tensor in inputs],
        fast_mode=True,
    )


def test_a_longer_span_adds_ink(target):
    control, widths, _ = one_stroke([[2, 8.2], [12, 8.2], [22, 8.2]], 3.0)
    span = torch.tensor([[[0.2, 0.8]]], requires_grad=True)
    draw(target, control, widths, (16, 24), span=span).sum().backward()
    assert_close(span.grad, torch.tensor([[[-60.0, 60.0]]]), rtol=0.15, atol=0)  # length x width


@pytest.mark.parametrize("far", [1e4, 1e9, 1e30, 3e38])
@pytest.mark.parametrize("heading", [(1, 0), (0, 1), (1, 1), (1, 0.5)], ids=str)
def test_a_far_end_costs_no_accuracy(target, far, heading):
    def through(length):
        end = [5.25 + length * heading[0], 4.75 + length * heading[1]]
        return with_gradients(target, one_stroke([[5.25, 4.75], end], 2.3), (18, 40))

    image, by_control, *others = through(far)
    near_image, _, *near_others = through(64)
    assert_close(image, near_image, atol=1e-4, rtol=0)
    assert_close(others, near_others, atol=1e-2, rtol=1e-3)
    assert by_control.isfinite().all()


@pytest.mark.parametrize("far", [1e4, 2.0**40, 2.0**100, 2.0**127])
def test_two_far_ends_cost_no_accuracy(target, far):
    def through(length):
        control, widths, _ = one_stroke([[-length, -length / 2], [length, length / 2]], 2.3)
        return draw(target, control, widths, (18, 40))

    assert_close(through(far), through(64), atol=1e-4, rtol=0)


DEGENERATE = {
    "dot on a pixel centre": ([[4.5, 4.5]] * 4, 1.0),
    "thin line through pixel centres": ([[1.5, 4.5], [3.5, 4.5], [5.5, 4.5], [7.5, 4.5]], 0.5),
    "there and back": ([[2, 2], [9, 9], [2, 2], [9, 9]], 2.0),
    "all but no length": ([[0, 0], [1e-42, 0], [0, 1e-30], [1e-20, 0]], 3.0),
    "a huge width": ([[2, 2], [9, 3], [4, 9], [1, 1]], 3e38),
    "a tiny width": ([[2, 2], [9, 3], [4, 9], [1, 1]], 1e-30),
    "far control points": ([[4, 4], [3e38, -3e38], [-1e30, 1e12], [5, 5]], 2.0),
}


@pytest.mark.parametrize("points", [2, 3, 4])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_strokes_give_finite_images_and_gradients(target, name, points):
    if target.emulated and name == "far control points" and points > 2:
        pytest.skip("too slow without a GPU")
    control, width = DEGENERATE[name]
    image, *gradients = with_gradients(target, one_stroke(control[:points], width), 10)
    assert image.min() >= (1 if width > 100 else 0)
    assert 0 < image.max() <= 1
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("points", [2, 4])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("argument", [0, 1, 2], ids=["control", "widths", "values"])
def test_what_is_not_finite_spoils_its_own_image_alone(target, argument, bad, points):
    if target.emulated and points > 2 and (argument, bad) != (0, math.inf):
        pytest.skip("too slow without a GPU")
    strokes = random_strokes(4, 3, 2, points, (5, 6))
    clean = with_gradients(target, strokes, (5, 6))
    strokes[argument][1].view(-1)[-1] = bad
    for found, expected in zip(with_gradients(target, strokes, (5, 6)), clean, strict=True):
        assert found[1].isnan().all()
        assert torch.equal(found[[0, 2]], expected[[0, 2]])


@pytest.mark.parametrize("points", [2, 3])
def test_strokes_with_no_width_or_value_or_off_the_canvas_change_nothing(target, points):
    strokes = random_strokes(5, 1, 6, points, (12, 18))
    strokes[1][0, :2], strokes[2][0, 2] = torch.tensor([0, -3]), 0
    strokes[0][0, 3] += 1e6
    image, *gradients = with_gradients(target, strokes, (12, 18))
    alone, *expected = with_gradients(target, [tensor[:, 4:] for tensor in strokes], (12, 18))
    assert alone.any()
    assert torch.equal(image, alone)
    assert_close([gradient[:, 4:] for gradient in gradients], expected)
    assert not any(gradient[:, :4].any() for gradient in gradients)


def test_the_first_of_equal_strokes_takes_the_gradient(target):
    single = list(one_stroke([[2, 3], [9, 1], [11, 9]], 3.0))
    _, *expected = with_gradients(target, single, 12)
    _, *gradients = with_gradients(target, [torch.cat([x, x], 1) for x in single], 12)
    assert_close([gradient[:, :1] for gradient in gradients], expected)
    assert not any(gradient[:, 1].any() for gradient in gradients)


def test_results_repeat_whatever_the_batch_mates(target):
    count, size = (2, (5, 6)) if target.emulated else (20, (37, 45))
    strokes = random_strokes(6, 3, count, 3, size)
    together = with_gradients(target, strokes, size)
    alone = with_gradients(target, [tensor[1:2] for tensor in strokes], size)
    assert_close(with_gradients(target, strokes, size), together, atol=0, rtol=0)
    assert_close([tensor[1:2] for tensor in together], list(alone), atol=0, rtol=0)


def test_results_repeat_whatever_the_threads(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    strokes, results = random_strokes(7, 3, 20, 3, (1300, 1250)), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(with_gradients(ON_CPU, strokes, (1300, 1250), torch.ones(3, 1, 1300, 1250)))
    assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_drawn_in_float32(target, dtype):
    strokes = [tensor.to(dtype) for tensor in random_strokes(8, 1, 2, 3, (9, 11))]
    upstream = torch.ones(1, 1, 9, 11)
    wide = with_gradients(target, [tensor.float() for tensor in strokes], (9, 11), upstream)
    found = with_gradients(target, strokes, (9, 11), upstream)
    assert_close(list(found), [tensor.to(dtype) for tensor in wide], atol=0, rtol=0)


def test_float64_is_exact(device):
    strokes = [tensor.double() for tensor in random_strokes(9, 2, 4, 4, (20, 24))]
    check_against_oracle(ON_CPU._replace(backend="auto", device=device), strokes, (20, 24), 1e-12)


def test_strides_and_default_values_change_nothing(target):
    control, widths, _ = random_strokes(10, 2, 2, 2, (9, 11))
    dense = [control, widths, torch.ones(2, 2)]
    strided = [control.mT.contiguous().mT, widths.T.contiguous().T, torch.ones(()).expand(2, 2)]
    upstream = torch.rand(2, 1, 11, 9, generator=torch.Generator().manual_seed(0)).mT
    expected = with_gradients(target, dense, (9, 11), upstream.contiguous())
    assert_close(with_gradients(target, strided, (9, 11), upstream), expected, atol=0, rtol=0)
    image = draw(target, control.requires_grad_(), widths, (9, 11))
    image.backward(upstream)
    assert_close((image.detach(), control.grad), expected[:2], atol=0, rtol=0)


@pytest.mark.parametrize(("batch", "count"), [(0, 3), (2, 0), (0, 0)])
def test_empty_batches_and_images_with_no_strokes(target, batch, count):
    strokes = random_strokes(0, batch, count, 3, (4, 5))
    image, *gradients = with_gradients(target, strokes, (4, 5), torch.ones(batch, 1, 4, 5))
    assert torch.equal(image, torch.zeros(batch, 1, 4, 5))
    assert [gradient.shape for gradient in gradients] == [tensor.shape for tensor in strokes]


def test_more_images_than_a_grid_has_rows(target):
    if target.emulated or target.backend == "reference":
        pytest.skip("too slow")
    strokes = random_strokes(11, 70_000, 1, 2, (3, 4))
    last = with_gradients(target, [tensor[-9:] for tensor in strokes], (3, 4))
    every = with_gradients(target, strokes, (3, 4))
    assert last[0].any()
    assert_close([tensor[-9:] for tensor in every], list(last), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"control": torch.zeros(1, 2, 2, 2)}, ValueError, r"3 or 4, 2\), got \(1, 2, 2, 2\)"),
        ({"control": torch.zeros(1, 2, 3, 3)}, ValueError, "control must have shape"),
        ({"control": torch.zeros(2, 3, 2)}, ValueError, "control must have shape"),
        ({"control": torch.zeros(1, 2, 3, 2, dtype=torch.int64)}, TypeError, "torch.int64"),
        ({"control": [[1.0, 2.0]]}, TypeError, "got list"),
        ({"control": torch.zeros(()).expand(1, 2**20 + 1, 3, 2)}, ValueError, "at most 1,048,576"),
        ({"widths": torch.ones(1, 3)}, ValueError, r"widths must have shape \(1, 2\)"),
        ({"widths": 2.0}, TypeError, "widths must be a torch.Tensor"),
        ({"widths": torch.ones(1, 2, device="meta")}, ValueError, "widths must be on cpu"),
        ({"values": torch.ones(2)}, ValueError, "values must have shape"),
        ({"span": torch.ones(1, 2)}, ValueError, "span must have shape"),
        ({"size": 0}, ValueError, "size must be a whole number"),
        ({"size": 8.0}, ValueError, "size must be a whole number"),
        ({"size": (8, 8, 8)}, ValueError, "height, width"),
        ({"size": 2**16}, ValueError, "65536x65536"),
        ({"backend": "fast"}, ValueError, "got 'fast'"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    good = {"control": torch.zeros(1, 2, 3, 2), "widths": torch.ones(1, 2), "size": 8}
    with pytest.raises(error, match=message):
        rasterize_bezier(**good | change)


def test_segments_refuse_curves():
    with pytest.raises(ValueError, match=r"points must have shape \(B, S, 2, 2\)"):
        rasterize_segments(torch.zeros(1, 2, 3, 2), torch.ones(1, 2), 8)


def test_a_second_derivative_is_refused():
    control, widths, _ = random_strokes(12, 1, 2, 2, (8, 8))
    image = rasterize_segments(control.requires_grad_(), widths, 8)
    for loss in (image.square().sum(), image.sum() + control.square().sum()):
        (gradient,) = torch.autograd.grad(loss, control, create_graph=True)
        with pytest.raises(RuntimeError, match="no second derivative"):
            gradient.sum().backward()


@pytest.mark.parametrize("shaded", [True, False])
def test_opcheck(target, shaded):
    if target.emulated or target.backend == "reference":
        pytest.skip("slow, and the same registration as on the other backends")
    strokes = random_strokes(13, 2, 2, 3, (6, 7))
    control, widths, values = (tensor.to(target.device).requires_grad_() for tensor in strokes)
    arguments = control, widths, values if shaded else None, 6, 7, target.backend
    torch.library.opcheck(torch.ops.fastpalm.draw.default, arguments)


class Drawing(torch.nn.Module):
    def forward(self, control, widths, values):
        span = torch.stack([values * 0.1, 1 - values * 0.1], 2)
        curves = rasterize_bezier(control, widths, (9, 11), values, span)
        return curves + rasterize_segments(control[:, :, :2], widths, (9, 11))


def test_compiles_as_one_graph_for_any_batch(device):
    compiled = torch.compile(Drawing(), fullgraph=True, backend="aot_eager")
    for batch, stance in ((2, "default"), (5, "fail_on_recompile")):
        strokes = [x.to(device).requires_grad_() for x in random_strokes(14, batch, 3, 3, (9, 11))]
        for tensor in strokes:
            torch._dynamo.mark_dynamic(tensor, 0)
        with torch.compiler.set_stance(stance):
            images = compiled(*strokes), Drawing()(*strokes)
        assert_close(*images)
        assert_close(*(torch.autograd.grad(image.square().sum(), strokes) for image in images))


def test_a_compiled_size_may_follow_an_image(device):
    def like(image, control, widths):
        return image + rasterize_segments(control, widths, image.shape[2:])

    compiled = torch.compile(like, fullgraph=True, dynamic=True, backend="aot_eager")
    control, widths, _ = (tensor.to(device) for tensor in random_strokes(15, 2, 3, 2, (9, 11)))
    for size, stance in (((9, 11), "default"), ((12, 7), "fail_on_recompile")):
        image = torch.zeros(2, 1, *size, device=device)
        with torch.compiler.set_stance(stance):
            assert_close(compiled(image, control, widths), like(image, control, widths))


def test_exports_for_any_batch_and_stroke_count():
    free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("strokes")}
    example = random_strokes(16, 2, 4, 3, (9, 11))
    program = torch.export.export(Drawing(), example, dynamic_shapes=[free] * 3)
    other = random_strokes(17, 5, 7, 3, (9, 11))
    assert_close(program.module()(*other), Drawing()(*other))


def test_replays_in_a_cuda_graph(target):
    if target.device != "cuda":
        pytest.skip("needs a GPU")
    held, other = ([x.cuda() for x in random_strokes(seed, 2, 9, 3, (40, 50))] for seed in (18, 19))

    def step(control, widths, values):
        image = rasterize_bezier(control, widths, (40, 50), values, backend=target.backend)
        backward = torch.ops.fastpalm.draw_backward
        return image, *backward(image, control, widths, values, target.backend)

    expected, graph = step(*other), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step(*held)
    for tensor, new in zip(held, other, strict=True):
        tensor.copy_(new)
    graph.replay()
    assert_close(found, expected, atol=0, rtol=0)
