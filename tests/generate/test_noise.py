import numpy as np
import pytest
import scipy.stats
import torch

from fastpalm.generate.noise import Noise
from fastpalm.generate.poses import half_mirrored, turned_and_zoomed

DRAWS = {
    "normal": lambda noise: noise.normal(3, 7, step=5),
    "uniform": lambda noise: noise.uniform(3, 7, step=5),
    "chance": lambda noise: noise.chance(0.5, 3, 7, step=5).float(),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_row_ignores_its_batch_and_its_device(draw, device):
    ids, samples = [4, 9, 4, 2**40], [0, 0, 1, 7]
    rows = [draw(Noise(3, "z", [i], [sample])) for i, sample in zip(ids, samples, strict=True)]
    whole = draw(Noise(3, "z", ids, samples, device))
    assert whole.dtype == torch.float32
    assert torch.equal(whole.cpu(), torch.cat(rows))


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_arithmetic_of_a_gpu_gives_the_same_bits(draw):
    in_numpy, in_torch = (Noise(3, "z", [4, 9], [0, 1]) for _ in range(2))
    in_torch._keys = torch.from_numpy(in_torch._keys)
    assert torch.equal(draw(in_numpy), draw(in_torch))


def test_each_part_of_the_key_gives_independent_normal_planes():
    keys = [(0, "a", 0, 0, 0), (1, "a", 0, 0, 0), (0, "b", 0, 0, 0), (0, "a", 1, 0, 0)]
    keys += [(0, "a", 0, 1, 0), (0, "a", 0, 0, 1), (0, "a", 0, 1, 1), (0, "a", 1, 1, 0)]
    planes = [Noise(*key, [i], [sample]).normal(2**16, step=t) for *key, i, sample, t in keys]
    planes += [Noise(0, "a", [0]).normal(2**16, step=step) for step in (0, 1)]
    planes = torch.cat([*planes, planes[0].roll(1), planes[0].roll(256)]).numpy()
    assert np.abs(np.corrcoef(planes) - np.eye(len(planes))).max() < 4 / 2**8
    assert scipy.stats.kstest(planes[:-2].ravel(), "norm").pvalue > 0.01


def test_samples_share_the_noise_of_their_identity():
    first, other, again = Noise(0, "a", [5, 6, 5]).normal(9)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("probability", [1, 0.8, 0.5])
def test_a_chance_comes_up_at_its_probability(probability):
    coins = Noise(0, "a", [0], [0]).chance(probability, 2**16)
    assert coins.float().mean() == pytest.approx(probability, abs=0.006)


def test_poses_are_whole_degrees_and_a_small_zoom_even_under_autocast():
    ramp = (torch.arange(64) + 0.5) / 64
    with torch.autocast("cpu"):
        posed = turned_and_zoomed(ramp.expand(400, 1, 64, 64), 0, [0] * 400, range(400))[:, 0]
    across, down = posed[:, 32, 48] - posed[:, 32, 16], posed[:, 48, 32] - posed[:, 16, 32]
    degrees, zoom = torch.atan2(down, across).rad2deg(), 0.5 / torch.hypot(down, across)
    assert (degrees - degrees.round()).abs().max() < 1e-3
    assert degrees.round().unique().tolist() == list(range(-5, 6))
    assert 0.95 < zoom.min() < 0.952 < 1.048 < zoom.max() < 1.05
    assert (posed[degrees.abs() > 4, 0, 0] > 0.1).any()  # the fill is white


def test_half_of_the_identities_are_mirrored_in_all_their_samples():
    ids = np.arange(1000).repeat(2)
    left = half_mirrored(torch.tensor([0.0, 1]).expand(2000, 1, 1, 2), 0, ids)[:, 0, 0, 0]
    assert torch.equal(left[::2], left[1::2])
    assert left.mean() == pytest.approx(0.5, abs=0.05)
