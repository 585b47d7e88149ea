import numpy as np
import pytest
import torch
from scipy import stats

from fastpalm.synth.randomness import Draws, identity_keys, levels, sample_keys, unit_vectors, words


def test_words_are_splitmix64(device):
    # The first outputs of the published generator from state 0.
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert words(np.zeros(1, np.int64), 3).view(np.uint64).tolist() == [expected]
    on_device = words(torch.zeros(1, dtype=torch.int64, device=device), 3)
    assert on_device.cpu().numpy().view(np.uint64).tolist() == [expected]
    assert levels(np.zeros(1, np.int64), 5).tolist() == [[0xCDAF, 0x7B1D, 0xA839, 0xE220, 0x65F4]]


def test_draws_follow_their_distributions():
    draws = Draws(identity_keys(0, "test", np.arange(20_000)), 5)
    assert stats.kstest(draws.uniform(2, 5), stats.uniform(2, 3).cdf).pvalue > 0.001
    assert stats.kstest(draws.normal(), stats.norm.cdf).pvalue > 0.001
    angles = np.arctan2(*draws.direction().T)
    assert stats.kstest(angles, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001
    assert np.bincount(draws.below(5)) == pytest.approx([4000] * 5, rel=0.06)
    assert draws.chance(0.07).mean() == pytest.approx(0.07, abs=0.006)


def test_neighbouring_ids_samples_seeds_and_streams_are_unrelated():
    ids = np.arange(5000)
    keys = identity_keys(0, "a", ids)
    streams = [
        keys,
        identity_keys(0, "a", ids + 5000),
        identity_keys(1, "a", ids),
        identity_keys(0, "b", ids),
        *(sample_keys(keys, ids * 0 + sample) for sample in range(3)),
        *words(keys, 3).T,
    ]
    assert len(np.unique(streams)) == len(streams) * len(ids)
    draws = np.concatenate([levels(stream, 6) for stream in streams], 1)
    draws = np.concatenate([draws[1:], draws[:-1]], 1)
    assert np.abs(np.corrcoef(draws.T) - np.eye(draws.shape[1])).max() < 0.07


def test_unit_vectors_are_cosines_and_sines():
    turns = np.linspace(-2, 2, 1001, dtype=np.float32)
    expected = np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], 1)
    np.testing.assert_allclose(unit_vectors(turns), expected, atol=np.radians(0.003))
