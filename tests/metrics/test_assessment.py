import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from fastpalm.data import find_palms, load_palms
from fastpalm.metrics import CodeMatcher, cosine, frechet_distance, nearness, quality
from fastpalm.metrics.assessment import realism, separation
from tests.data.palms import load, save


class PixelMatcher:
    name, size = "pixels", 4
    largest = 0

    def encode(self, images):
        return images.flatten(1) - 127.5

    def score(self, first, second):
        self.largest = max(self.largest, len(first) * len(second))
        return cosine(first, second)


def write(root, palms, samples, seed, noise=20):
    rng = np.random.default_rng(seed)
    for palm, skin in enumerate(rng.uniform(40, 215, (palms, 4, 4))):
        for sample in range(samples):
            pixels = (skin + rng.uniform(-noise, noise, (4, 4))).astype(np.uint8)
            save(root / f"{palm}/{sample % 2 + 1}_{sample}.png", pixels)
    return root


def read(root, size=4, **options):
    return load_palms(find_palms(root, labelled=False, **options), size)


def scores(first, second):
    first, second = (x.flatten(1).numpy() - 127.5 for x in (first, second))
    return np.corrcoef(np.c_[first, -first], np.c_[second, -second])[: len(first), len(first) :]


def test_nearness_in_tiles_equals_the_whole_matrix(tmp_path, monkeypatch):
    monkeypatch.setattr("fastpalm.metrics.pairs._CPU_SIDE", 7)
    real, fake = read(write(tmp_path / "real", 9, 4, 0)), read(write(tmp_path / "fake", 8, 3, 1))
    found = nearness.nearness(matcher := PixelMatcher(), real, fake)
    assert matcher.largest == 7 * 7

    table = np.stack([scores(fake.images, x) for x in (real.images, real.images.flip(3))])
    by_palm = table.reshape(2, 8, 3, 36).max((0, 2, 3))
    assert [pair.palm for pair in found.nearest] == [str(x) for x in np.argsort(-by_palm)]
    assert [pair.score for pair in found.nearest] == pytest.approx(sorted(by_palm)[::-1])
    rows, columns = ([sample.name for sample in x.samples] for x in (fake, real))
    for pair in found.nearest:
        place = int(pair.mirrored), rows.index(pair.image), columns.index(pair.real_image)
        assert table[place] == pytest.approx(pair.score)
    assert found.generated_median == pytest.approx(np.sort(table.max((0, 2)))[11])

    own, palms, captures = scores(real.images, real.images), real.labels, real.captures
    rivals = np.where(palms[:, None] != palms, own, -1).max(1)
    mates = np.where((palms[:, None] == palms) & (captures[:, None] != captures), own, -1).max(1)
    assert (found.threshold, found.rivals.score) == pytest.approx([rivals.max()] * 2)
    assert found.impostor_median == pytest.approx(np.sort(rivals)[17])
    assert found.genuine_median == pytest.approx(np.sort(mates)[17])
    assert found.caught == (mates > rivals.max()).mean()


def test_unrelated_palms_are_flagged_as_often_as_it_says(tmp_path):
    real, fake = read(write(tmp_path / "real", 40, 1, 0)), read(write(tmp_path / "fake", 60, 1, 1))
    torch.manual_seed(0)
    flagged = []
    for _ in range(300):
        sets = (replace(x, images=torch.randint_like(x.images, 256)) for x in (real, fake))
        found = nearness.nearness(PixelMatcher(), *sets)
        flagged.append(len(found.flagged))
    assert found.by_chance == pytest.approx(60 * 80 / 781)
    assert 0.75 * found.by_chance < np.mean(flagged) < 1.05 * found.by_chance


@pytest.mark.parametrize("flaw", ["a copied file", "one palm under two names"])
def test_a_flaw_of_the_real_set_hides_no_copy(tmp_path, flaw):
    real, fake = write(tmp_path / "real", 9, 4, 0), write(tmp_path / "fake", 3, 1, 1)
    pixels = load(real / "0/1_0.png")
    save(real / "1/1_9.png", pixels if flaw == "a copied file" else pixels ^ 1)
    save(fake / "2/1_9.png", load(real / "5/1_0.png") + 3)
    found = nearness.nearness(PixelMatcher(), read(real), read(fake))
    assert [(pair.palm, pair.real_palm) for pair in found.flagged[:1]] == [("2", "5")]
    assert (found.caught == 1) == (flaw == "a copied file")


def test_another_photo_of_a_real_palm_is_flagged_even_mirrored(shared, tmp_path):
    for palm in ("101", "102", "103"):
        shutil.copytree(shared / "data/tongji" / palm, tmp_path / "fake" / palm)
    for palm in range(1, 13):
        for file in sorted((shared / f"data/tongji/{palm:03}").iterdir())[:-1]:
            save(tmp_path / f"real/{palm}/{file.name}", load(file))
    unseen = load(max((shared / "data/tongji/007").iterdir()))
    save(tmp_path / "fake/102/planted.png", unseen[:, ::-1])
    sets = (read(tmp_path / name, 128) for name in ("real", "fake"))
    found = nearness.nearness(CodeMatcher(), *sets)
    first, second = found.nearest[:2]
    assert (first.image, first.real_palm, first.mirrored) == ("102/planted.png", "7", True)
    assert first.score > 1.5 * found.threshold > second.score


@pytest.mark.parametrize(("palms", "samples"), [(5, 3), (5, 1), (1, 3), (1, 1)])
def test_scores_within_a_set(tmp_path, palms, samples):
    images = read(write(tmp_path, palms, samples, 0))
    found = separation(PixelMatcher(), images)
    rows, columns = np.triu_indices(palms * samples, 1)
    table = scores(images.images, images.images)[rows, columns]
    alike = rows // samples == columns // samples
    for moments, own in ((found.genuine, table[alike]), (found.impostor, table[~alike])):
        assert moments == (pytest.approx((own.mean(), own.std()), abs=2e-5) if len(own) else None)
    assert found.eer == (0 if min(palms, samples) > 1 else None)


def test_a_large_set_keeps_several_images_of_fewer_palms(tmp_path):
    found = separation(PixelMatcher(), read(write(tmp_path, 5, 14, 0)), 30)
    assert (found.palms, found.images) == (3, 30)


def test_realism_sees_the_files_in_colour_and_at_their_size(tmp_path):
    def extractor(images, progress=None):
        return images[:, :, 0].flatten(1).float()

    extractor.name = "top row"
    images = torch.randint(256, (2, 6, 3, 5, 5), generator=torch.Generator().manual_seed(0)).byte()
    for name, batch in zip("ab", images, strict=True):
        for index, image in enumerate(batch):
            save(tmp_path / f"{name}/{index}.png", image.permute(1, 2, 0).numpy())
    sets = read(tmp_path / "a"), read(tmp_path / "b")
    assert realism(extractor, *sets).distance == frechet_distance(*map(extractor, images))
    assert realism(extractor, *sets, count=4).generated_images == 4


def test_one_real_palm_is_no_yardstick(tmp_path):
    palms = read(write(tmp_path, 1, 3, 0))
    with pytest.raises(ValueError, match="two different palms"):
        quality(palms, palms, PixelMatcher(), None)
