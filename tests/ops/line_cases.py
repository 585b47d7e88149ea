"""Random inputs for the line ops, and how close a result must come."""

import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

# Relative to the largest expected value: one rounding to the dtype, plus float32 sums.
TOLERANCE = {torch.float32: 3e-6, torch.float16: 6e-4, torch.bfloat16: 4e-3}


def _cropped(x):
    return torch.nn.functional.pad(x, (1, 2, 3, 0), value=9)[..., 3:, 1:-2]


LAYOUTS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
    "cropped": _cropped,
    "stepped": lambda x: x.repeat_interleave(2, 3)[..., ::2],
}

seeds = st.integers(0, 2**31)
layouts = st.sampled_from(list(LAYOUTS))
dtypes = st.sampled_from([torch.float32, torch.float32, torch.float16, torch.bfloat16])
_sides = st.one_of(st.integers(1, 20), st.integers(28, 70))
shapes = st.tuples(st.integers(1, 2), st.sampled_from([1, 2, 3, 5]), _sides, _sides)
banks = st.fixed_dictionaries(
    {
        "kernel_size": st.sampled_from([1, 3, 5, 9, 13, 17]),
        "directions": st.sampled_from([1, 2, 3, 4, 6, 7, 12, 19]),
        "dilation": st.integers(1, 5),
    }
)


def noise(shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def placed(x, target, layout="contiguous"):
    return LAYOUTS[layout](x.detach().to(target.device)).detach()


def assert_near(actual, expected, dtype=torch.float32, scale=None):
    scale = expected.abs().max().item() if scale is None else scale
    torch.testing.assert_close(
        actual.detach().cpu().double(), expected.detach(), rtol=0, atol=TOLERANCE[dtype] * scale
    )


def for_random(target, **strategies):
    """Run a property at once. A GPU backend compiles anew for most examples, so it gets fewer."""
    effort = settings(max_examples=40)
    if target.backend in ("triton", "cuda"):
        effort = settings(max_examples=8, phases=[Phase.generate])  # shrinking would take minutes
    return lambda check: effort(given(**strategies)(check))()
