"""Each instruction set against the reference, over shapes that reach every loop of the core."""

import functools
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastpalm.kernels.bank import line_filter
from fastpalm.ops import cpu, reference
from fastpalm.ops.cpu.lines import _bank
from fastpalm.ops.options import PADDINGS
from tests.csrc.line_kernels import (
    CASES,
    LABELS,
    LAYOUTS,
    LFEB,
    PAPER,
    assert_identical,
    inputs,
    plain,
    run_all,
)

pytestmark = pytest.mark.usefixtures("instruction_set")


@functools.lru_cache(maxsize=64)
def expected_for(shape, bank, dtype):
    return run_all(reference, bank, *inputs(shape, bank, dtype))


def check(shape, bank, dtype=torch.float32, layout="contiguous"):
    x, grad, index = map(LAYOUTS[layout], inputs(shape, bank, dtype))
    found, expected = run_all(cpu, bank, x, grad, index), expected_for(shape, bank, dtype)
    for name, value in expected.items():
        if name in ("index", "dark index", "creases"):
            continue  # close calls may go either way: see below
        atol = 2e-6 * max(value.abs().max().item(), 1, x[0, 0].numel() ** 0.5 * ("scale" in name))
        atol *= not name.startswith("top")
        rtol = torch.finfo(value.dtype).eps * bool(atol)
        torch.testing.assert_close(
            found[name], value, rtol=rtol, atol=atol, msg=lambda text, n=name: f"{n}: {text}"
        )

    again, energy = torch.empty_like(found["largest"]), torch.empty(shape)
    cpu.filter_at(x, found["index"], bank, again)
    assert torch.equal(again, found["largest"])
    cpu.filter_max(x, bank, energy, None)
    clear = energy.abs() > 1e-4  # of round-off
    top = (energy >= found["crease threshold"][..., None, None]) & (
        energy > energy.amin((2, 3), keepdim=True)
    )
    assert torch.equal(found["creases"].bool()[clear], top[clear])
    if "dark" in found:
        cpu.filter_max(-x, bank, again, index := torch.empty_like(found["index"]))
        assert torch.equal(found["dark index"], index)


@given(
    shape=st.one_of(
        st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 70), st.integers(1, 70)),
        st.tuples(st.just(1), st.integers(14, 19), st.integers(1, 33), st.integers(1, 33)),
    ),
    bank=st.builds(
        line_filter,
        st.sampled_from([1, 3, 5, 9, 17]),
        st.integers(1, 14),
        st.integers(1, 5),
        st.sampled_from(PADDINGS),
        st.sampled_from(["gaussian", "constant"]),
        st.sampled_from(["none", "none", "mean", "gaussian"]),
    ),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_random_cases(shape, bank, dtype, layout):
    check(shape, bank, dtype, layout)


def test_banks_in_steps_of_15_degrees_take_the_unrolled_walks():
    for size, directions, dilation in itertools.product(
        range(3, 37, 2), [1, 2, 3, 4, 6, 12], [1, 3]
    ):
        assert _bank(plain(size, directions, dilation)).walkable
    for size, directions in (1, 12), (37, 12), (13, 8), (13, 24):
        assert not _bank(plain(size, directions, 1)).walkable


@given(
    shape=st.tuples(st.just(1), st.integers(4, 17), st.integers(8, 90), st.integers(8, 90)),
    bank=st.builds(
        plain,
        st.sampled_from(range(3, 37, 2)),
        st.sampled_from([1, 2, 3, 4, 6, 12]),
        st.integers(1, 4),
    ),
)
def test_walks_match_the_loop_for_any_bank_to_the_bit(shape, bank):
    x = inputs(shape, bank)[0].mul(2).round()  # with ties
    each = torch.empty(len(bank.offsets), *shape)
    for k, response in enumerate(each):
        cpu.filter_at(x, torch.full(shape, k, dtype=torch.uint8), bank, response)
    largest, index = torch.empty(shape), torch.empty(shape, dtype=torch.uint8)
    cpu.filter_max(x, bank, largest, index)
    assert torch.equal(largest, each.amax(0))
    assert torch.equal(index.long(), each.max(0).indices)


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize("case", CASES)
def test_awkward_cases(case, layout):
    check(*CASES[case], layout=layout)


@pytest.mark.parametrize(
    ("shape", "bank", "dtype"),
    [
        ((1, 3, 130, 290), PAPER, torch.float32),
        ((1, 1, 200, 200), LABELS, torch.float32),
        ((1, 2, 200, 200), LFEB, torch.float32),
        ((2, 17, 70, 37), LFEB, torch.float32),
        ((1, 3, 70, 70), PAPER, torch.bfloat16),
        ((1, 3, 300, 272), LFEB, torch.float32),
        ((1, 16, 50, 48), LFEB, torch.float32),
        ((1, 16, 7, 7), PAPER, torch.float32),
        ((1, 16, 13, 30), plain(7, 6, 3, "symmetric"), torch.float32),
    ],
)
def test_no_bit_depends_on_threads_layout_or_batch_mates(shape, bank, dtype):
    tensors = inputs(shape, bank, dtype)
    torch.set_num_threads(1)
    expected = run_all(cpu, bank, *tensors)
    for threads, layout in zip([5, 2, 1, 1, 1], LAYOUTS.values(), strict=True):
        torch.set_num_threads(threads)
        assert_identical(run_all(cpu, bank, *map(layout, tensors)), expected)
    alone = run_all(cpu, bank, *(tensor[-1:, :1] for tensor in tensors))
    assert_identical(alone, {name: value[-1:, :1] for name, value in expected.items()})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_converts_as_torch_does(dtype):
    identity = plain(1, 1, 1)
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).view(1, 1, 256, 256)
    cpu.filter_max(every, identity, wide := torch.empty(every.shape), None)
    expected = every.float().where(every.isfinite(), torch.nan)
    torch.testing.assert_close(wide, expected, rtol=0, atol=0, equal_nan=True)

    halfway = (wide.double() + wide.flatten().roll(1).view_as(wide).double()).div(2).float()
    near = [halfway.nextafter(torch.tensor(way)) for way in (-torch.inf, torch.inf)]
    values = torch.cat([halfway, *near, wide.clamp(-1e38, 1e38) * 1.0004])
    cpu.filter_max(values, identity, narrow := torch.empty(values.shape, dtype=dtype), None)
    torch.testing.assert_close(narrow, values.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bytes_are_read_as_fractions_of_255(layout):
    pixels = (torch.arange(3 * 20 * 33) * 7).to(torch.uint8).view(1, 3, 20, 33)
    cpu.filter_max(LAYOUTS[layout](pixels), plain(1, 1, 1), out := torch.empty(pixels.shape), None)
    assert torch.equal(out, pixels / 255)


VALUES = {
    "smooth": lambda noise: noise,
    "few": lambda noise: noise.round(),
    "mostly equal": lambda noise: noise.clamp(min=2),
    "of every size": lambda noise: noise.sign() * (noise * 25).clamp(-100, 88).exp(),
    "sorted": lambda noise: noise.flatten(2).sort().values.view_as(noise),
    "striped": lambda noise: noise + 9 * (torch.arange(noise.shape[2]) % 4 == 1)[:, None],
}


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("threads", [1, 3])
def test_thresholds_are_exact(values, threads):
    torch.set_num_threads(threads)
    for shape in (1, 1, 333, 301), (20, 10, 50, 47):
        x = VALUES[values](inputs(shape, PAPER)[0])
        ranked = x.flatten(2).sort(descending=True).values
        count = ranked.shape[2]
        for keep in 1, 2, count // 10, count // 2, count - 1, count:
            cpu.binarize(x, keep, torch.empty(shape), threshold := torch.empty(shape[:2]))
            assert torch.equal(threshold, ranked[..., keep - 1])


@pytest.mark.parametrize("bank", [PAPER, LFEB], ids=["paper", "lfeb"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_value_that_is_not_finite_shows_in_its_own_plane_alone(bank, bad):
    x, grad, index = map(LAYOUTS["channels-last"], inputs((1, 16, 33, 45), bank))
    clean = run_all(cpu, bank, x, grad, index)
    x[0, 5, -1, -1] = grad[0, 5, -1, -1] = bad
    others = torch.arange(16) != 5
    for name, value in run_all(cpu, bank, x, grad, index).items():
        assert torch.equal(value[:, others], clean[name][:, others]), name
        assert "index" in name or value[0, 5].isnan().any(), name


def test_arguments_that_would_lead_outside_a_plane_are_refused():
    x, _, index = inputs((1, 1, 9, 9), LFEB)
    with pytest.raises(ValueError, match="differ in shape"):
        cpu.filter_at(x, index[..., :5], LFEB, torch.empty_like(x))
    for keep in 0, 82:
        with pytest.raises(ValueError, match="keep must be"):
            cpu.binarize(x, keep, torch.empty_like(x), torch.empty(1, 1))
