"""Shuffling, mixing and reading of what `--data` names."""

from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastpalm.data import find_palms, load_palms
from fastpalm.train import Reading
from fastpalm.train.batches import TrainingData
from fastpalm.train.processes import Team
from fastpalm.train.reading import Opener
from fastpalm.train.sources import StreamSource
from tests.train.toy import write_set

CPU = torch.device("cpu")


def telling(ids, samples):
    """A stream whose pixels are its id and its sample."""
    pixels = torch.tensor(np.stack([ids, samples, ids, samples], 1), dtype=torch.float32)
    return pixels.view(-1, 1, 2, 2)


def stream(ids, samples=3):
    return StreamSource(telling, f"{ids} ids", ids, 2, samples=samples)


def opened(data, labelled=True, colour=True, **reading):
    return Opener(Reading(**reading), 16, 5, labelled, colour, CPU).open(data, 0)


def rows(batch):
    pixels = batch.images[:, 0, 0].int().tolist()
    return [(*pair, label) for pair, label in zip(pixels, batch.labels.tolist(), strict=True)]


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2**70))
def test_a_stream_never_repeats_and_processes_share_one_batch(ids, share, processes, seed):
    def data(rank, size):
        return TrainingData(
            [stream(ids)], Team(CPU, rank, size), batch=share * processes, seed=seed
        )

    alone, team, seen = data(0, 1), [data(rank, processes) for rank in range(processes)], []
    for step in range(3 * ids):
        together = [row for member in team for row in rows(member.batch(step))]
        assert together == rows(alone.batch(step))
        seen += together
    samples = 3 * share * processes
    assert sorted(seen) == [(i, sample, i) for i in range(ids) for sample in range(samples)]


def test_sets_are_pooled_with_labels_of_their_own(tmp_path):
    sets = [write_set(tmp_path / "a", 3, 4), write_set(tmp_path / "b", 2, 2, seed=1, channels=3)]
    data = TrainingData(opened(sets), Team(CPU), batch=16)
    assert vars(data.facts) == {"identities": 5, "channels": 3, "sources": 2, "images": 16}
    whole, batch = next(data.in_order(16)), data.batch(7)
    assert whole.labels.tolist() == [0] * 4 + [1] * 4 + [2] * 4 + [3, 3, 4, 4]
    assert whole.sources.tolist() == [0] * 12 + [1] * 4
    assert sorted(batch.indices.tolist()) == list(range(16))
    assert torch.equal(batch.images, whole.images[batch.indices])
    assert not torch.equal(batch.indices, data.batch(8).indices)
    assert not torch.equal(batch.indices, data.batch(7, part=1).indices)


@pytest.mark.parametrize(("shares", "real"), [((), 1 / 2), ((1, 3), 1 / 4)])
def test_a_small_set_keeps_its_share_beside_a_stream(tmp_path, shares, real):
    sources = opened([write_set(tmp_path), "synth:creases"])
    data = TrainingData(sources, Team(CPU), batch=64, shares=shares)
    batches = [data.batch(step) for step in range(data.facts.images // 64)]
    indices = torch.cat([batch.indices[batch.sources == 0] for batch in batches]).tolist()
    assert len(indices) == real * data.facts.images
    assert max(Counter(indices).values()) - min(Counter(indices).values()) <= 1


def test_colour_is_kept_only_where_there_is_some(tmp_path):
    folder = write_set(tmp_path, 2, 1, side=4)
    grey = cv2.imread(str(folder / "p0" / "0.png"))
    cv2.imwrite(str(folder / "p0" / "0.png"), grey)
    assert load_palms(find_palms(folder), 4, colour=True).images.shape == (2, 1, 4, 4)
    cv2.imwrite(str(folder / "p1" / "0.png"), np.full((4, 4, 3), (30, 20, 10), np.uint8))
    images = load_palms(find_palms(folder), 4, colour=True).images
    assert images[0].tolist() == grey.transpose(2, 0, 1).tolist()
    assert images[1, :, 0, 0].tolist() == [10, 20, 30]


def test_a_generator_needs_no_labels(tmp_path):
    flat = write_set(tmp_path) / "p0"
    assert opened([flat], labelled=False)[0].length == 4
    with pytest.raises(ValueError, match="--"):
        opened([flat], labelled=False, palms="1-2")


@pytest.mark.parametrize(
    ("data", "reading", "cause"),
    [
        ([], {}, "give --data"),
        (["synth:hands"], {}, "choose synth:creases or synth:veins"),
        (["synth:veins"], {"palms": "1-4"}, "a stream takes --ids"),
        (["{set}"], {"ids": 4}, "a set takes --palms"),
        (["{set}", "{set}"], {}, "one source twice"),
    ],
)
def test_mistakes_are_named(tmp_path, data, reading, cause):
    write_set(tmp_path)
    with pytest.raises(ValueError, match=cause):
        opened([name.format(set=tmp_path) for name in data], **reading)
