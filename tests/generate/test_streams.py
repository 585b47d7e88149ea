"""What holds for every generator."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fastpalm.generate import Sampling, open_stream
from fastpalm.generate.pce import PceSampling
from tests.generate import runs

run_of = runs.run_of
EXACT = Sampling(precision="float32")


@pytest.fixture(params=runs.GENERATORS)
def opened(request, run_of, device):
    paths = [run_of(name, 3) for name in runs.GENERATORS[request.param]]
    return lambda seed=0, sampling=EXACT: open_stream(paths, seed, device, sampling)


def pairs(stream):
    if stream.has_identities:
        return [7, 2**40, 7, 3, 7], [0, 0, 5, 1, 1]
    return [7, 2**40, 0, 3, 1], [0] * 5


def test_an_image_ignores_its_batch_its_thread_and_torchs_generator(opened):
    stream, other = opened(), opened()
    ids, samples = pairs(stream)
    stream.batch, state = 3, torch.get_rng_state()
    with torch.autocast(stream.device.type):
        whole = stream(ids, samples)
    assert torch.equal(torch.get_rng_state(), state)
    assert (whole.shape, whole.dtype) == ((5, 3, stream.size, stream.size), torch.float32)
    assert 0 <= whole.min() < whole.max() <= 1
    assert not whole.requires_grad
    torch.manual_seed(1)
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda i, sample: other([i], [sample]), ids[::-1], samples[::-1]))
    torch.testing.assert_close(torch.cat(alone[::-1]), whole, atol=2e-4, rtol=0)


def test_seed_id_and_sample_each_change_the_image(opened):
    ids, samples = pairs(opened())
    images = torch.cat([opened(seed)(ids, samples) for seed in (0, 1)])
    assert torch.pdist(images.flatten(1), torch.inf).min() > 2e-3


def test_bfloat16_draws_the_same_image(opened):
    ids, samples = pairs(opened())
    halved, exact = (opened(0, x)(ids, samples) for x in (Sampling(precision="bfloat16"), EXACT))
    assert torch.cdist(halved.flatten(1), exact.flatten(1)).argmin(1).tolist() == [0, 1, 2, 3, 4]


def test_patterns_and_no_images(opened):
    stream = opened()
    assert stream([], []).shape == (0, 3, stream.size, stream.size)
    patterns = stream.patterns([0, 1], [0, 0])
    if stream.has_identities:
        assert patterns.shape == (2, 1, stream.size, stream.size)
    else:
        assert patterns is None
        with pytest.raises(ValueError, match="no identities"):
            stream([0], [1])


@pytest.mark.parametrize(
    "names", [[], ["pce-texture"], ["pce-creases"] * 2, ["vpem"], ["palm-gan", "diffusion"]]
)
def test_runs_that_do_not_fit_are_told_what_is_needed(run_of, names):
    with pytest.raises(ValueError, match="needs a pce-creases and a pce-texture run") as caught:
        open_stream([run_of(name) for name in names])
    assert all(f"{run_of(name)} is a {name} run" in str(caught.value) for name in names)


def test_another_generators_options_are_refused(run_of):
    with pytest.raises(ValueError, match="take a DiffusionSampling, not a PceSampling"):
        open_stream(run_of("diffusion"), sampling=PceSampling())
