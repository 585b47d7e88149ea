"""Packed embeddings against float64."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from fastpalm.metrics import cosine
from fastpalm.metrics.evaluation import templates
from fastpalm.models import recognizer
from fastpalm.models.packing import pack, packed_products
from fastpalm.models.recognizer import Recognizer, RecognizerSpec
from fastpalm.synth import crease_palms


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(1, 20),
    columns=st.integers(1, 20),
    width=st.integers(1, 5000),
    power=st.sampled_from([1, 3]),
)
def test_products_are_as_near_as_rounding_allows(seed, rows, columns, width, power):
    x = torch.randn(rows + columns, width, generator=torch.Generator().manual_seed(seed)) ** power
    first, second = F.normalize(x).split([rows, columns])
    found = packed_products(pack(first), pack(second))
    steps = first.abs().amax(1, keepdim=True) + second.abs().amax(1)
    assert ((found - first.double() @ second.double().T).abs() <= steps / 20_000).all()
    swapped = packed_products(pack(second), pack(first)).T
    torch.testing.assert_close(swapped, found, atol=1e-14, rtol=0)


def test_a_sum_too_large_for_int32_is_right():
    ones = pack(torch.full((2, 2**18), 2.0**-9))
    assert packed_products(ones, ones).flatten().tolist() == pytest.approx([1] * 4)


def test_zeros_score_nothing_and_nan_stays_nan():
    x = pack(torch.tensor([[0.0, 0.0], [0.6, 0.8], [torch.nan, 0.0]]))
    assert packed_products(x, x)[1].tolist() == pytest.approx(
        [0, 1, torch.nan], abs=1e-4, nan_ok=True
    )


def test_a_long_embedding_is_evaluated_in_bytes(monkeypatch):
    monkeypatch.setattr(recognizer, "has_byte_products", lambda _: True)
    torch.manual_seed(0)
    model = Recognizer(RecognizerSpec("grid", 128, widths=(8, 8, 384))).eval()
    images = crease_palms([0, 0, 1], [0, 1, 0], size=128)
    codes, embeddings = templates(model, images, "cpu"), model.encode(images)
    assert codes.nbytes < 0.51 * embeddings.nbytes
    expected = cosine(embeddings, embeddings)
    torch.testing.assert_close(model.score(codes, codes), expected, atol=5e-6, rtol=0)
