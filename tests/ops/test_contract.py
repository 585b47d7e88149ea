"""What every line op promises, whatever its backend."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from fastpalm import ops
from fastpalm.ops import backends
from tests.ops.line_cases import LAYOUTS, noise, placed


def lfeb(x, **options):
    return ops.lfeb(x, torch.full(x.shape[1:2], 0.7, device=x.device), **options)


def line_energy(x, **options):
    return ops.line_energy(x, **{"kernel_size": 9, **options})


OPS = [line_energy, ops.crease_energy, ops.binarize_top, ops.pcem, lfeb]
every_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)


def value_and_grad(op, x, upstream, **options):
    x = x.detach().requires_grad_()
    out = op(x, **options)
    return out.detach(), *torch.autograd.grad(out, x, upstream)


@every_op
def test_results_ignore_layout_and_batch_mates(target, op):
    x, upstream = noise((2, 4, 18, 35)), noise((2, 4, 18, 35), 1)

    def run(layout, part=...):
        inputs = (placed(tensor[part], target, layout) for tensor in (x, upstream))
        return value_and_grad(op, *inputs, backend=target.backend)

    whole = run("contiguous")
    for layout in ["channels-last"] if target.emulated else LAYOUTS:
        results = run(layout)
        assert all(map(torch.equal, results, whole)), layout
        if layout == "channels-last":
            assert all(r.is_contiguous(memory_format=torch.channels_last) for r in results)
    part = (slice(1, 2), slice(2, 3))
    assert all(map(torch.equal, run("contiguous", part), (result[part] for result in whole)))


@every_op
def test_a_bad_pixel_shows_in_its_own_plane_alone(target, op):
    clean = placed(noise((2, 2, 12, 14)), target)
    bad = clean.clone()
    bad[0, 0, 0, 0], bad[0, 1, 5, 13], bad[1, 0, 7, 7] = torch.nan, torch.inf, -torch.inf
    out, grad = value_and_grad(op, clean, clean, backend=target.backend)
    bad_out = op(bad, backend=target.backend)
    assert bad_out.isnan().flatten(2).any(2).tolist() == [[True, True], [True, False]]
    assert torch.equal(bad_out[1, 1], out[1, 1])
    _, bad_grad = value_and_grad(op, clean, bad, backend=target.backend)
    assert bad_grad.isfinite().flatten(2).all(2).tolist() == [[False, False], [False, True]]
    assert torch.equal(bad_grad[1, 1], grad[1, 1])


@every_op
@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (2, 0, 8, 8)])
def test_empty_batches(target, op, shape):
    x = torch.zeros(shape, device=target.device)
    assert [r.shape for r in value_and_grad(op, x, x, backend=target.backend)] == [shape] * 2


@every_op
def test_more_than_65535_planes(device, op):
    x = noise((3, 2, 2, 3)).to(device)
    many = x.repeat(11_000, 1, 1, 1)
    for result, expected in zip(
        value_and_grad(op, many, many), value_and_grad(op, x, x), strict=True
    ):
        assert torch.equal(result[-3:], expected)


@pytest.mark.parametrize("axis", [0, 2])
def test_offsets_past_32_bits(target, axis):
    if target == ("triton", "cpu"):
        pytest.skip("the interpreter copies a whole storage")
    x = placed(noise((3, 1, 3, 5), dtype=torch.float16), target)
    strides = [*x.stride()]
    strides[axis] = 2**30 + 1
    spread = torch.empty_strided(x.shape, strides, dtype=x.dtype, device=x.device).copy_(x)
    for op in OPS:
        actual, expected = (value_and_grad(op, t, t, backend=target.backend) for t in (spread, x))
        assert all(map(torch.equal, actual, expected))


def test_a_single_row_may_have_any_stride(target):
    x = placed(noise((1, 1, 1, 20)), target)
    odd = x.as_strided(x.shape, (20, 20, 2**29, 1))
    assert torch.equal(ops.pcem(odd, backend=target.backend), ops.pcem(x, backend=target.backend))


@every_op
def test_autocast_changes_nothing(device, op):
    x = noise((1, 2, 12, 14)).to(device)
    with torch.autocast(device, torch.bfloat16):
        inside = value_and_grad(op, x, x)
    assert all(map(torch.equal, inside, value_and_grad(op, x, x)))


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
def test_opcheck(device, layout):
    x = LAYOUTS[layout](noise((2, 3, 9, 8)).to(device)).requires_grad_()
    scale = torch.ones(3, device=device, requires_grad=True)
    bank = (5, 4, 2, "replicate", "gaussian", "none", "auto")
    preset = (31, 12, 1, "replicate", "gaussian", "mean", "auto")
    index = ops.line_orientation(x, kernel_size=5, directions=4)
    for name, args in [
        ("filter_max", (x, True, *bank)),
        ("filter_max", (x, False, *preset)),
        ("filter_at", (x, index, *bank)),
        ("filter_adjoint", (x, index, *bank)),
        ("enhance", (x, scale, True, True, *bank)),
        ("enhance_backward", (x.detach(), x.detach(), scale.detach(), index, *bank)),
        ("binarize", (x, 0.1, "auto")),
        ("pcem", (x, 0.1, *preset)),
    ]:
        assert set(torch.library.opcheck(getattr(torch.ops.fastpalm, name), args).values()) == {
            "SUCCESS"
        }


class EveryOp(torch.nn.Module):
    def forward(self, x):
        return sum(op(x) for op in OPS) + ops.line_orientation(x, kernel_size=5)


def test_compiles_whole_for_any_batch(device):
    compiled = torch.compile(EveryOp(), fullgraph=True, dynamic=True)
    for batch, stance in ((4, "default"), (7, "fail_on_recompile")):
        x = noise((batch, 2, 12, 14)).to(device)
        with torch.compiler.set_stance(stance):
            actual = value_and_grad(compiled, x, x)
        torch.testing.assert_close(actual, value_and_grad(EveryOp(), x, x), rtol=1e-4, atol=1e-4)


def test_an_exported_program_runs_and_trains_at_any_size(device):
    free = torch.export.Dim.DYNAMIC
    example, x = noise((2, 2, 12, 14)).to(device), noise((3, 2, 20, 9)).to(device)
    exported = torch.export.export(
        EveryOp(), (example,), dynamic_shapes=({0: free, 2: free, 3: free},)
    )
    torch.testing.assert_close(
        value_and_grad(exported.module(), x, x), value_and_grad(EveryOp(), x, x)
    )


@every_op
def test_meta_tensors(op):
    assert op(torch.empty(2, 3, 8, 9, device="meta")).shape == (2, 3, 8, 9)


@every_op
def test_forward_mode_is_refused_not_dropped(op):
    x = noise((1, 1, 8, 8))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
        op(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(NotImplementedError):
        torch.func.jvp(op, (x,), (x,))


def drawn(x):
    control = x.flatten(1)[:, :12].unflatten(1, (2, 3, 2)) * 3 + 4
    return ops.rasterize_bezier(control, x[:, 0, 0, :2].abs() + 1, tuple(x.shape[2:]))


@pytest.mark.parametrize("op", [*OPS, drawn], ids=lambda op: op.__name__)
class TestUnusualCallers:
    def test_tensors_that_are_negated_or_zero_in_name_only(self, op):
        x = noise((1, 1, 8, 8))
        negated = torch.complex(x, x).conj().imag
        assert all(
            map(torch.equal, value_and_grad(op, negated, negated), value_and_grad(op, -x, -x))
        )
        assert not torch.autograd.grad(op(x.requires_grad_()).sgn().sum(), x)[0].any()

    def test_per_sample_gradients(self, op):
        x = noise((3, 1, 8, 8))
        per_sample = torch.func.vmap(torch.func.grad(lambda one: op(one[None]).square().sum()))(x)
        torch.testing.assert_close(per_sample, value_and_grad(op, x, 2 * op(x))[1])

    def test_vmap_over_no_entries(self, op):
        assert torch.func.vmap(op)(noise((0, 2, 1, 8, 8))).shape == (0, 2, 1, 8, 8)

    def test_inference_mode_and_expanded_strides(self, op):
        x = noise((1, 1, 8, 8)).expand(2, 3, 8, 8)
        with torch.inference_mode():
            assert torch.equal(op(x), op(x.clone()))


def test_an_ensemble_of_scales():
    x, scales = noise((2, 3, 8, 8)), noise((4, 3), 1)
    expected = torch.stack([ops.lfeb(x, scale) for scale in scales])
    assert torch.equal(torch.func.vmap(ops.lfeb, (None, 0))(x, scales), expected)
    assert torch.func.vmap(ops.lfeb, (None, 0))(x, scales[:0]).shape == (0, *x.shape)


def test_backward_keeps_one_byte_a_pixel():
    x, saved = noise((2, 3, 16, 16)).requires_grad_(), []
    for op in OPS:
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            op(x)
        assert sum(t.nbytes for t in saved if t.data_ptr() != x.data_ptr()) <= x.numel() + 64
        saved.clear()


def test_forked_loader_workers():
    images = noise((4, 1, 64, 64))
    expected = ops.pcem(images)  # the parent's threads are running by the time it forks
    loader = torch.utils.data.DataLoader(
        images,
        batch_size=2,
        num_workers=1,
        collate_fn=lambda batch: ops.pcem(torch.stack(batch)),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(torch.cat(list(loader)), expected)


@every_op
def test_bad_images_are_named(op):
    for x, error, message in [
        (torch.zeros(1, 1, 4, 4, dtype=torch.int32), TypeError, "torch.int32"),
        (torch.zeros(1, 4, 4), ValueError, r"\(1, 4, 4\)"),
        (torch.zeros(1, 1, 0, 4), ValueError, "0x4"),
        (torch.zeros(()).expand(1, 1, 2**16, 2**16), ValueError, "65536x65536"),
    ]:
        with pytest.raises(error, match=message):
            op(x)
    with pytest.raises(ValueError, match="'opencl'"):
        op(torch.zeros(1, 1, 4, 4), backend="opencl")


@pytest.mark.parametrize(
    ("op", "options"),
    [
        *((line_energy, {"kernel_size": bad}) for bad in (4, 0, -3, 3.0, True, 257)),
        *((line_energy, {"directions": bad}) for bad in (0, 257)),
        *((lfeb, {"dilation": bad}) for bad in (0, 10**6)),
        *((ops.pcem, {"fraction": bad}) for bad in (0, 10, float("nan"), "0.1")),
        (line_energy, {"padding": "wrap"}),
        (line_energy, {"profile": "box"}),
        (ops.crease_energy, {"preset": "release"}),
        (lfeb, {"polarity": "black"}),
    ],
)
def test_bad_options_are_named(op, options):
    ((name, value),) = options.items()
    with pytest.raises(ValueError, match=f"{name} .* got {value!r}"):
        op(torch.zeros(1, 1, 4, 4), **options)


def test_other_bad_arguments():
    x = torch.zeros(1, 2, 4, 4)
    with pytest.raises(TypeError, match="ndarray"):
        ops.pcem(x.numpy())
    with pytest.raises(TypeError, match="uint8"):
        ops.line_energy(x.byte())
    with pytest.raises(ValueError, match=r"scale must have shape \(2,\)"):
        ops.lfeb(x, torch.ones(3))
    assert not ops.line_energy(x, kernel_size=np.int64(3)).any()


def test_a_named_backend_runs_or_raises():
    with pytest.raises(RuntimeError, match="'cuda' cannot run on cpu"):
        ops.pcem(torch.zeros(1, 1, 4, 4), backend="cuda")
    with pytest.raises(TypeError, match="float64"):
        ops.pcem(torch.zeros(1, 1, 4, 4, dtype=torch.float64), backend="cpu")


def test_auto_takes_the_fastest_backend(device):
    assert backends.auto_backend(torch.device(device)) == device


def test_importing_loads_nothing_heavy():
    heavy = {"cupy", "cv2", "rich", "triton", "tyro", "torch._dynamo"}
    code = f"import sys, fastpalm.nn; print(*{heavy} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
