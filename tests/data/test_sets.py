import contextlib
import itertools

import pytest
import torch
from torchvision.datasets import ImageFolder

from fastpalm.data import contact_sheet, find_images, write_image_set
from tests.data.palms import contents, load


def draw(ids, samples):
    """The id on the left half and the sample on the right, in grey levels."""
    halves = torch.tensor([ids, samples]).T / 255
    return halves.repeat_interleave(200, 1)[:, None, None].expand(-1, 1, 400, 400)


def write(root, ids, samples, draw=draw):
    return write_image_set(root, draw, ids=ids, samples=samples, command="test", settings={})


@pytest.mark.parametrize(("ids", "samples"), [(1, 1), (12, 3), (2, 17)])
def test_torchvision_reads_each_image_under_its_id(tmp_path, ids, samples):
    assert write(tmp_path, ids, samples) == ids * samples
    found = [
        (label, image.getpixel((0, 0))[0], image.getpixel((399, 0))[0])
        for image, label in ImageFolder(tmp_path)
    ]
    assert found == [(i, i, sample) for i in range(ids) for sample in range(samples)]
    assert len(find_images(tmp_path).images) == ids * samples
    shape = (4 + 260 * min(ids, 6), 4 + 260 * min(samples, 6))
    assert load(tmp_path / "contact-sheet.png").shape == shape


def test_a_set_grows_into_the_one_written_at_once(tmp_path):
    write(tmp_path / "grown", 2, 2)
    assert write(tmp_path / "grown", 7, 3) == 17
    write(tmp_path / "whole", 7, 3)
    assert contents(tmp_path / "grown") == contents(tmp_path / "whole")


def test_a_huge_set_is_never_listed(tmp_path):
    def failing(ids, samples):
        if ids[0] > 0:
            raise KeyboardInterrupt
        return draw(ids, samples)

    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, 10**9, 13, failing)
    assert len(find_images(tmp_path).images) == 13


def test_small_images_do_not_make_huge_batches(tmp_path):
    batches = []
    write(
        tmp_path, 30, 10, lambda ids, _: batches.append(len(ids)) or torch.ones(len(ids), 1, 2, 2)
    )
    assert sorted(batches) == [1, 60, 120, 120]


@pytest.mark.parametrize(("ids", "samples"), [(2, 2), (3, 1)])
def test_asking_for_less_than_a_set_holds_keeps_it_and_says_so(tmp_path, ids, samples):
    write(tmp_path, 3, 2)
    with pytest.warns(UserWarning, match=f"holds more than {ids} x {samples} images"):
        assert write(tmp_path, ids, samples) == 0
    assert len(find_images(tmp_path).images) == 6


@pytest.mark.parametrize(
    ("shape", "columns", "cause"),
    [((0, 1, 4, 4), 8, "images"), ((2, 4, 4), 8, "images"), ((2, 1, 4, 4), 0, "columns")],
)
def test_a_sheet_names_a_bad_argument(shape, columns, cause):
    with pytest.raises(ValueError, match=f"{cause} must"):
        contact_sheet(torch.zeros(shape), columns)


class Rank:
    """One of three processes, which run in turn and so cannot wait for each other."""

    size = 3

    def __init__(self, rank, others=()):
        self.rank, self.others = rank, others

    def opinions(self, value):
        return [value, *self.others]


@pytest.mark.parametrize("batch", [2, 5, 11])
def test_processes_share_out_whole_identities_in_the_batches_of_one(tmp_path, batch):
    def batches(root, team):
        calls = []

        def noting(ids, samples):
            calls.append(tuple(zip(ids, samples, strict=True)))
            return torch.ones(len(ids), 1, 2, 2)

        # The first process goes first here, before there is anything for its sheet.
        with contextlib.suppress(FileNotFoundError):
            options = {"command": "test", "settings": {}, "batch": batch, "team": team}
            write_image_set(root, noting, ids=7, samples=5, **options)
        return calls[1:]

    shares = [batches(tmp_path / "three", Rank(rank)) for rank in range(3)]
    assert sorted(itertools.chain(*shares)) == sorted(batches(tmp_path / "one", None))
    owned = [{identity for call in share for identity, _ in call} for share in shares]
    assert all(owned)
    assert sorted(itertools.chain(*owned)) == list(range(7))


@pytest.mark.parametrize(("team", "cause"), [(Rank(1), "disk that all"), (Rank(0, [1]), "differ")])
def test_processes_must_share_a_folder_and_a_plan(tmp_path, team, cause):
    with pytest.raises(ValueError, match=cause):
        write_image_set(tmp_path, draw, ids=3, samples=1, command="test", settings={}, team=team)
    assert not find_images(tmp_path).images
