"""The orientation-code matcher."""

import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage

from fastpalm.data import find_palms, load_palms, to_tensor
from fastpalm.kernels.bank import line_filter
from fastpalm.metrics import CodeMatcher, codes, evaluate
from tests.metrics.stand_ins import shot

MATCHER = CodeMatcher()


def scores(images, device="cpu"):
    encoded = MATCHER.encode(to_tensor(images).to(device))
    return MATCHER.score(encoded, encoded).cpu()


def plain_score(first, second):
    """The manual's description, in pixels and float64."""
    kernels = line_filter(17, 12, 1, "replicate", "gaussian", "none").dense()

    def cells(image):
        dark = ndimage.uniform_filter(image / 255, 11, mode="nearest") - image / 255
        direction = np.argmax([ndimage.correlate(dark, k, mode="nearest") for k in kernels], 0)
        arrows = np.pad(np.exp(2j * np.pi * direction / 12), 4)
        return np.lib.stride_tricks.sliding_window_view(arrows, (4, 4)).sum((2, 3))

    def block(field, y, x):
        values = field[y : y + 40 : 4, x : x + 40 : 4]
        return values / np.linalg.norm(values)

    a, b = cells(first), cells(second)
    halves = [(y, x) for y in range(-8, 9, 2) for x in range(-8, 9, 2) if np.hypot(y, x) < 9]
    return np.mean(
        [
            max(np.vdot(block(a, y + v, x + u), block(b, y - v, x - u)).real for v, u in halves)
            for y, x in itertools.product((8, 48, 88), repeat=2)
        ]
    )


def test_scores_follow_the_description(device):
    images = [shot(1), shot(1, 1), shot(2)]
    found = scores(images, device)
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        assert found[i, j].item() == pytest.approx(plain_score(images[i], images[j]), abs=0.005)


def test_a_score_has_the_same_bits_in_any_order_batch_and_arithmetic(device, monkeypatch):
    encoded = MATCHER.encode(to_tensor([shot(n // 2, n) for n in range(35)]))
    expected = MATCHER.score(encoded, encoded)
    assert torch.equal(expected, expected.T)
    encoded = encoded.to(device)
    assert MATCHER.score(encoded[3:4], encoded[1:2]).item() == expected[1, 3].item()
    for rows, columns in ((1, 35), (35, 1), (2, 15), (16, 17), (33, 16)):
        found = MATCHER.score(encoded[:rows], encoded[:columns])
        assert torch.equal(found.cpu(), expected[:rows, :columns])
    monkeypatch.setattr(codes, "has_byte_products", lambda _: False)
    with torch.autocast(device):
        assert torch.equal(MATCHER.score(encoded, encoded).cpu(), expected)


def test_shifts_of_16_pixels_are_found_and_larger_ones_are_not():
    shifts = (0, 0), (16, 0), (0, -16), (-12, 12), (28, 0)
    found = scores([shot(1, n, shift) for n, shift in enumerate(shifts)] + [shot(2)])[0]
    assert found[1:4].min() > 0.8 > 0.3 > found[4:].max()


def test_a_shift_halfway_between_the_steps_still_stands_out():
    others = scores([shot(n, 0, (0, 0)) for n in range(1, 9)]).triu(1)
    assert scores([shot(1, 0, (0, 0)), shot(1, 1, (2, 6))])[0, 1] > others.max() + 0.1


def test_brightness_and_contrast_do_not_count():
    assert scores([shot(1) / 255, shot(1) / 5000 + 0.01]).min() > 0.99


def test_blank_images_match_nothing_not_even_each_other(device):
    blanks = [np.full((128, 128), value, np.uint8) for value in (0, 77, 255)]
    assert not scores([*blanks, shot(1)], device)[:3].any()


def test_bad_images_are_refused():
    with pytest.raises(ValueError, match=r"\(N, 1, 128, 128\), got \(1, 1, 64, 64\)"):
        MATCHER.encode(torch.zeros(1, 1, 64, 64))
    with pytest.raises(ValueError, match="NaN"):
        MATCHER.encode(torch.full((1, 1, 128, 128), torch.nan))


def test_real_palms_are_told_apart_across_captures(shared, device):
    palms = load_palms(find_palms(shared / "data/tongji", palms="201-400"))
    result = evaluate(MATCHER, palms, device=device).across_captures
    assert (result.genuine_pairs, result.impostor_pairs) == (5000, 995_000)
    assert result.tar[1e-4] >= 0.99
