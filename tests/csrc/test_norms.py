"""The fused norm against torch's layers in float64."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastpalm.ops import norms
from fastpalm.ops.backends import reference_ops
from fastpalm.ops.norms import normed_silu


def plainly(x, norm, modulation):
    scale, shift = modulation[..., None, None].chunk(2, 1)
    return F.silu(F.group_norm(x, norm.num_groups, norm.weight, norm.bias) * (1 + scale) + shift)


def with_gradients(function, x, norm, modulation, upstream):
    x, modulation = x.detach().requires_grad_(), modulation.detach().requires_grad_()
    out = function(x, norm, modulation)
    return out, *torch.autograd.grad(out, [x, modulation, *norm.parameters()], upstream)


def case(shape, groups, dtype=torch.float32, offset=0):
    norm = torch.nn.GroupNorm(groups, shape[1])
    for weight in norm.parameters():
        torch.nn.init.normal_(weight)
    x, upstream = torch.randn(2, *shape)
    return (x + offset).to(dtype), norm, torch.randn(shape[0], 2 * shape[1]), upstream.to(dtype)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(
        st.integers(1, 3), st.sampled_from([16, 48]), st.integers(2, 9), st.integers(3, 20)
    ),
    groups=st.sampled_from([1, 8, 16]),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
    offset=st.sampled_from([0, 30]),
)
def test_values_and_gradients(instruction_set, seed, shape, groups, dtype, offset):
    torch.manual_seed(seed)
    given = case(shape, groups, dtype, offset)
    expected = with_gradients(plainly, *(copy.deepcopy(each).double() for each in given))
    found = with_gradients(normed_silu, *given)
    assert found[0].grad_fn.name() == "normed_siluBackward"
    share = 2e-5 if dtype == torch.float32 else 1e-2
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).abs().max() <= share * theirs.abs().max()


def test_the_gate_is_right_far_out(instruction_set):
    norm = torch.nn.GroupNorm(1, 1024).requires_grad_(False)
    norm.bias.copy_(torch.linspace(-20, 20, 1024) ** 3 / 40)
    found = normed_silu(torch.zeros(1, 1024, 1, 1), norm).flatten()
    torch.testing.assert_close(found, F.silu(norm.bias.double()).float(), atol=1e-20, rtol=3e-6)


def test_an_image_has_the_same_bits_in_any_batch_layout_and_threads():
    x, norm, modulation, upstream = case((3, 32, 5, 9), 4)
    x[0, 0, 0, 0] = torch.nan
    whole = with_gradients(normed_silu, x, norm, modulation, upstream)
    assert whole[0].isnan().flatten(2).all(2)[0].tolist() == [True] * 8 + [False] * 24
    torch.set_num_threads(2)
    last = x.contiguous(memory_format=torch.channels_last)
    part = with_gradients(normed_silu, last[1:], norm, modulation[1:], upstream[1:])
    assert all(torch.equal(a[1:], b) for a, b in zip(whole[:3], part[:3], strict=True))


def test_the_peers_do_without_it(monkeypatch):
    monkeypatch.setattr(norms, "_fused", None)
    x, norm, modulation, _ = case((2, 16, 3, 3), 2)
    with reference_ops():
        assert torch.equal(normed_silu(x, norm, modulation), plainly(x, norm, modulation))


def test_another_number_of_channels_is_refused():
    with pytest.raises(RuntimeError, match="channels"):
        normed_silu(torch.zeros(1, 32, 2, 2), torch.nn.GroupNorm(2, 16))
