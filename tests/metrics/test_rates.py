"""`verification` against brute force and scikit-learn."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from fastpalm.metrics import cosine, counting, pairs, verification

FARS = (0.5, 0.29, 0.1, 1e-2, 1e-3)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """So that small sets have many tiles, whose scores are not all kept."""
    monkeypatch.setattr(pairs, "_CPU_SIDE", 16)
    monkeypatch.setattr(pairs, "_GPU_SIDE", 16)
    monkeypatch.setattr(counting, "_KEPT_PAIRS", 2 * 16**2)


def signed_square_of_cosine(a, b):
    """An exact number that is in the order of the cosines."""
    dot = int(a @ b)
    return Fraction(dot * abs(dot), int(a @ a) * int(b @ b))


def assert_equals_brute_force(result, x, labels, counts=lambda i, j: True):
    scores = {
        (i, j): signed_square_of_cosine(x[i], x[j])
        for i, j in itertools.combinations(range(len(x)), 2)
        if counts(i, j)
    }
    genuine = [score for (i, j), score in scores.items() if labels[i] == labels[j]]
    impostors = sorted(score for (i, j), score in scores.items() if labels[i] != labels[j])[::-1]
    if not genuine or not impostors:
        assert result is None
        return
    assert (result.genuine_pairs, result.impostor_pairs) == (len(genuine), len(impostors))
    assert result.histograms.sum(1).tolist() == [len(impostors), len(genuine)]
    for far in FARS:
        allowed = round(far * 1000) * len(impostors) // 1000
        if not allowed:
            assert (result.tar[far], result.thresholds[far]) == (None, None)
            continue
        square = impostors[allowed]
        assert result.tar[far] == sum(score > square for score in genuine) / len(genuine)
        threshold = math.copysign(math.sqrt(abs(square)), square)
        assert result.thresholds[far] == pytest.approx(threshold, abs=1e-9)

    same = [labels[i] == labels[j] for i, j in scores]
    fars, tars, _ = roc_curve(same, list(map(float, scores.values())))
    assert result.eer == pytest.approx(np.interp(1, fars + tars, fars), abs=1e-12)

    best = np.full((len(x), 2), -2, object)
    for (i, j), score in scores.items():
        for k in (i, j):
            kind = int(labels[i] == labels[j])
            best[k, kind] = max(best[k, kind], score)
    assert result.rank1 == np.mean([mate > rival for rival, mate in best if mate > -2])


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(3, 70),
    palms=st.integers(2, 12),
    width=st.integers(1, 6),
    largest=st.sampled_from([1, 2, 20]),  # small whole numbers tie often, at 0 and 1 too
    visits=st.integers(1, 3),
)
def test_it_equals_brute_force(device, seed, count, palms, width, largest, visits):
    random = np.random.default_rng(seed)
    labels, captures = random.integers(palms, size=count), random.integers(visits, size=count)
    assume(1 < len(set(labels)) < count)
    x = random.integers(-largest, largest + 1, (count, width))
    x += random.integers(-1, 2, (palms, width))[labels] * largest
    x[~x.any(1)] = 1
    result = verification(torch.tensor(x, device=device).float(), labels, FARS, captures=captures)
    assert_equals_brute_force(result, x, labels)
    apart = lambda i, j: captures[i] != captures[j]  # noqa: E731
    assert_equals_brute_force(result.across_captures, x, labels, apart)


def noisy(count, width=32):
    random = np.random.default_rng(0)
    labels = random.permutation(count) // 5
    x = random.normal(size=(count, width))[labels] + random.normal(size=(count, width))
    return x.astype(np.float32), labels


def test_it_agrees_with_scikit_learn_at_its_own_tile_size(device, monkeypatch):
    monkeypatch.undo()
    x, labels = noisy(1500)
    unit = x / np.linalg.norm(x.astype(float), axis=1, keepdims=True)
    upper = np.triu_indices(len(x), 1)
    same, scores = (labels[:, None] == labels)[upper], (unit @ unit.T)[upper]
    fars, tars, _ = roc_curve(same, scores, drop_intermediate=False)
    result = verification(torch.tensor(x, device=device), torch.tensor(labels, device=device))
    assert list(result.tar) == [1e-3, 1e-4, 1e-5, 1e-6]
    assert result.tar == pytest.approx({far: tars[fars <= far][-1] for far in result.tar})
    assert result.eer == pytest.approx(np.interp(1, fars + tars, fars))
    assert result.across_captures is None


def test_a_far_is_the_decimal_that_was_written():
    x = np.random.default_rng(0).integers(-50, 50, (20, 8))
    labels = [0] * 10 + [1] * 10  # 100 impostor pairs, and 0.29 * 100 < 29 in floats
    assert_equals_brute_force(verification(x, labels, FARS), x, labels)


def test_collapsed_embeddings_are_never_accepted(device):
    result = verification(torch.full((40, 7), 0.3, device=device), np.arange(40) // 4, [0.1])
    assert (result.tar, result.thresholds) == ({0.1: 0}, {0.1: 1})
    assert (result.eer, result.rank1) == (0.5, 0)


def test_order_names_scale_and_autocast_change_nothing(device):
    x, labels = noisy(60)
    expected = verification(x, labels, FARS)
    scaled = torch.tensor(x[::-1] * 2**70, device=device, requires_grad=True)
    with torch.autocast(device):
        assert verification(scaled, [f"palm {n}" for n in labels[::-1]], FARS) == expected


@pytest.mark.parametrize(("far", "walks"), [(0.01, 1), (0.9, 2)])
def test_pairs_are_scored_again_only_for_a_threshold_below_those_kept(far, walks, monkeypatch):
    (x, labels), calls, scored = noisy(64), [], []

    def score(first, second):
        scored.append(len(first))
        return cosine(first, second)

    result = verification(x, labels, [far], score=score, progress=lambda *call: calls.append(call))
    assert len(scored) == 10 * walks
    assert calls == [(10 * w + n, 10 * w + 10) for w in range(walks) for n in range(1, 11)]
    monkeypatch.undo()
    assert result == verification(x, labels, [far])


def test_a_scorer_may_change_what_it_is_given():
    x, labels = torch.rand(40, 5), torch.arange(40) // 4
    found = verification(x, labels, score=lambda a, b: cosine(a.sub_(0.5), b.sub_(0.5)))
    assert found == verification(x - 0.5, labels)


def test_no_more_scores_are_kept_than_there_is_room_for():
    labels = torch.arange(200) // 4
    x = torch.randn(200, 8) + torch.linspace(0, 3, 200)[:, None]  # later pairs score higher
    walk = pairs.Pairs(x, cosine, labels, None, None)
    counts, _ = counting.count_bins(walk, high := counting.HighScores(walk))
    assert 0 < counts[:, high.floor :].sum() <= high.held <= counting._KEPT_PAIRS


def spoiled(value):
    x = torch.ones(4, 2)
    x[2] = value
    return {"embeddings": x}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (spoiled(0), "embedding 2 is all 0"),
        (spoiled(math.nan), "embedding 2 "),
        (spoiled(-math.inf), "embedding 2 "),
        ({"embeddings": torch.ones(4)}, r"shape \(N, D\), got \(4,\)"),
        ({"embeddings": torch.ones(0, 2), "labels": []}, "two palms or more"),
        ({"labels": [0, 0, 1]}, r"labels must have shape \(4,\), got \(3,\)"),
        ({"captures": [0]}, "captures must have shape"),
        ({"labels": [0, 0, 0, 0]}, "two palms or more"),
        ({"labels": [0, 1, 2, 3]}, "two images of one"),
        ({"fars": [0]}, "between 0 and 1"),
        ({"fars": [math.nan]}, "between 0 and 1"),
        ({"fars": [0.1] * 101}, "at most 100"),
        ({"score": lambda a, b: a @ b.T}, r"must lie in \[-1, 1\], got 2"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        verification(**{"embeddings": torch.ones(4, 2), "labels": [0, 0, 1, 1], **change})


def test_a_scorer_that_changes_its_mind_is_noticed():
    calls = itertools.count(1)
    with pytest.raises(ValueError, match="other scores the second time"):
        verification(*noisy(60), score=lambda a, b: torch.full((len(a), len(b)), 1 / next(calls)))
