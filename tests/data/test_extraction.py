import errno
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from fastpalm.data import extract_creases, extraction, overlay_creases
from fastpalm.data.workers import BATCH_PIXELS
from fastpalm.ops import crease_energy, pcem
from tests.data.palms import contents, load, palm, pictures, save


@pytest.fixture
def src(tmp_path):
    for seed in range(6):
        save(tmp_path / "src" / f"{seed % 2}" / f"{seed}.png", palm(seed))
    return tmp_path / "src"


@pytest.fixture
def dst(tmp_path):
    return tmp_path / "dst"


def expected(pixels, **options):
    x = torch.from_numpy(pixels / np.iinfo(pixels.dtype).max).float()[None, None]
    x = torch.from_numpy(pixels)[None, None] if pixels.dtype == np.uint8 else x
    return (pcem(x, **options)[0, 0] * 255).numpy()


def test_a_folder_as_it_was_downloaded(tmp_path, dst):
    src = tmp_path / "掌纹 set"
    faint = palm(5).astype(np.uint16) + 512  # flat, were it cut to 8 bits
    turned = Image.Exif()
    turned[0x0112] = 6
    save(src / "a.jpg", palm(0), format="BMP")
    save(src / "a.png", palm(1))
    save(src / "左 手/B.JPG", palm(2, 128, 129))
    save(src / "rgb.png", np.dstack([palm(3)] * 3))
    save(src / "photo.bmp", palm(4, 2000, 2000))
    save(src / "deep.png", faint)
    save(src / "deeper.tif", faint * 4)
    save(src / "turned.png", np.rot90(palm(6, 40, 60)), exif=turned)
    save(src / "dot.png", palm(7, 1, 1))
    for name in ("cut.png", "cut2.jpg"):
        save(src / name, palm(8))
        os.truncate(src / name, 900)
    for name in ("Thumbs.db", "._a.jpg"):
        (src / name).write_text("junk")
    before = contents(src)

    result = extract_creases(src, dst)

    sources = {
        "a.jpg.png": palm(0),
        "a.png": palm(1),
        "左 手/B.png": load(src / "左 手/B.JPG"),
        "rgb.png": palm(3),
        "photo.png": palm(4, 2000, 2000),
        "deep.png": faint,
        "deeper.png": faint * 4,
        "turned.png": palm(6, 40, 60),
        "dot.png": palm(7, 1, 1),
    }
    assert pictures(dst) == sorted(sources)
    for name, pixels in sources.items():
        np.testing.assert_array_equal(load(dst / name), expected(pixels), name)
    assert load(dst / "deep.png")[5].all()
    assert (result.written, result.skipped) == (9, ["._a.jpg", "Thumbs.db"])
    assert list(result.failed) == ["cut.png", "cut2.jpg"]
    assert contents(src) == before


@pytest.mark.parametrize(
    ("text", "root", "names"),
    [
        ("0/2.png 7\n1\\3.png 8\n0/2.png 9", "src", ["0/2.png", "1/3.png"]),
        ("path,label\nsrc/0/2.png,a\n{}/src/1/3.png,b", None, ["src/0/2.png", "src/1/3.png"]),
        ("../0/2.png\n3.png", "src/1", ["0/2.png", "1/3.png"]),
        ("{0}/src/0/2.png\n{0}/src/1/3.png", "elsewhere", ["0/2.png", "1/3.png"]),
    ],
)
def test_a_list_names_the_images_and_every_output_stays_inside(src, dst, text, root, names):
    top = src.parent
    (top / "list.txt").write_text(text.format(top), "utf-16")
    before = contents(top)
    result = extract_creases(top / "list.txt", dst, root=root and top / root, encoding="utf-16")
    assert (result.written, pictures(dst)) == (2, names)
    for seed, name in enumerate(names, 2):
        np.testing.assert_array_equal(load(dst / name), expected(palm(seed)))
    assert {k: v for k, v in contents(top).items() if not k.startswith("dst/")} == before


def test_a_lists_missing_file_is_named_and_its_images_are_never_replaced(src, dst):
    (src / "list").write_text("0/2.png\ngone.png\n")
    assert extract_creases(src / "list", dst).failed == {"gone.png": "No such file or directory"}
    (src / "list").write_text("../dst/0/2.png\n")
    with pytest.raises(ValueError, match="must not be or contain"):
        extract_creases(src / "list", dst, overwrite=True)
    with pytest.raises(ValueError, match="for a list file"):
        extract_creases(src, dst, root=src)


def test_neither_a_missing_file_nor_a_link_renames_the_outputs(src, dst):
    (link := src.parent / "link").symlink_to(src)
    (src / "list").write_text(f"{link}/0/2.png\n/gone/a.png\n\\\\srv\\share\\a.png\n")
    result = extract_creases(link / "list", dst)
    assert (pictures(dst), len(result.failed)) == (["0/2.png"], 2)


def test_an_image_of_any_name_is_no_list(tmp_path, dst):
    save(tmp_path / "scan.dat", palm(0), format="BMP")
    extract_creases(tmp_path / "scan.dat", dst)
    np.testing.assert_array_equal(load(dst / "scan.png"), expected(palm(0)))


def test_options_energy_and_overlay(src, dst, tmp_path, device):
    folders = {"energy": tmp_path / "energy", "overlay": tmp_path / "overlay"}
    options = {"preset": "release-labels", "fraction": 0.25, "device": device}
    extract_creases(src, dst, **options)
    assert extract_creases(src, dst, **options, **folders).written == 6
    mask, x = load(dst / "1/3.png"), torch.from_numpy(palm(3))[None, None]
    assert (mask == 255).sum() == 48 * 48 // 4
    assert (mask != expected(palm(3), preset="release-labels", fraction=0.25)).sum() <= 2
    energy = crease_energy(x, preset="release-labels", backend="reference")[0, 0]
    np.testing.assert_allclose(load(tmp_path / "energy/1/3.tif"), energy, atol=1e-6)
    picture = np.where(mask[..., None], (255, 40, 0), palm(3)[..., None])
    np.testing.assert_array_equal(load(tmp_path / "overlay/1/3.png"), picture)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(4)])
@pytest.mark.parametrize("size", [24, 96])
def test_resizing_moves_the_crease(tmp_path, dst, size, scale):
    save(tmp_path / "one.png", palm(24) * scale)
    extract_creases(tmp_path / "one.png", dst, size=size, overlay=tmp_path / "overlay")
    mask = load(dst / "one.png")
    assert mask.shape == (size, size)
    assert mask[size // 2].all()
    assert load(tmp_path / "overlay/one.png")[..., 2].max() > 150


def test_running_again_finishes_what_is_missing(src, dst, tmp_path):
    extract_creases(src, dst)
    whole = contents(dst)
    (dst / "0/2.png").unlink()
    (dst / "0/4.png").write_bytes(b"retouched")
    with (dst / ".fastpalm-sources").open("ab") as ledger:
        ledger.write(b'["cut sh')
    copy = shutil.copytree(src, tmp_path / "copy", copy_function=shutil.copy)
    result = extract_creases(copy, dst)
    assert (result.written, result.kept, result.failed) == (1, 5, {})
    assert contents(dst) == {**whole, "0/4.png": b"retouched"}


def test_a_changed_source_or_a_strangers_file_is_replaced_only_when_asked(src, dst):
    extract_creases(src, dst)
    save(src / "0/0.png", palm(9))
    save(src / "new.png", palm(10))
    (dst / "new.png").symlink_to(src / "1/1.png")
    before, sources = contents(dst), contents(src)
    assert list(extract_creases(src, dst).failed) == ["0/0.png", "new.png"]
    assert contents(dst) == before
    assert extract_creases(src, dst, overwrite=True).written == 7
    np.testing.assert_array_equal(load(dst / "0/0.png"), expected(palm(9)))
    assert extract_creases(src, dst).kept == 7
    assert contents(src) == sources


def test_outputs_inside_the_source_are_not_input(src):
    for name in ("out", "out", "other"):
        extract_creases(src, src / name)
        assert len(pictures(src / name)) == 6


def test_outputs_cannot_land_on_inputs_or_each_other(src, dst, tmp_path):
    (tmp_path / "link").symlink_to(src)
    before = contents(tmp_path)
    for destination, options in [
        (src, {}),
        (tmp_path, {}),
        (tmp_path / "link", {}),
        (dst, {"energy": dst}),
        (dst, {"overlay": dst / "overlay"}),
    ]:
        with pytest.raises(ValueError, match="must not be or contain"):
            extract_creases(src, destination, overwrite=True, **options)
    assert contents(tmp_path) == before


def test_an_output_that_cannot_be_named_costs_no_other(src, dst):
    for suffix in (".bmp", ".jpg"):
        save(src / ("x" * 251 + suffix), palm(0))
    result = extract_creases(src, dst)
    assert result.written == 6
    assert ["cannot write" in cause for cause in result.failed.values()] == [True, True]


def test_a_full_disk_stops_the_run_and_the_next_finishes_it(src, dst, tmp_path, monkeypatch):
    def replace(old, new, replace=os.replace):
        if new.name == "3.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(old, new)

    threads = torch.get_num_threads()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.raises(OSError, match="No space"):
            extract_creases(src, dst)
    assert torch.get_num_threads() == threads
    assert not extract_creases(src, dst).failed
    extract_creases(src, tmp_path / "whole")
    assert contents(dst) == contents(tmp_path / "whole")


def test_batches_are_bounded_and_progress_reaches_the_end(src, dst, monkeypatch):
    for seed in range(64):
        save(src / f"more/{seed}.bmp", palm(seed))
    batches, steps = [], []
    monkeypatch.setattr(extraction, "worker_count", lambda: 1)
    monkeypatch.setattr(extraction, "pcem", lambda x, **_: batches.append(x.numel()) or x * 0)
    extract_creases(src, dst, size=512, progress=lambda *step: steps.append(step))
    assert max(batches) == BATCH_PIXELS
    assert steps == sorted(steps)
    assert steps[-1] == (70, 70)


def test_real_palms_match_the_authors_masks(shared, tmp_path, dst):
    golden = np.load(shared / "golden/line_ops.npz")
    for index, pixels in enumerate(golden["image"]):
        save(tmp_path / f"real/{index}.png", pixels)
    extract_creases(tmp_path / "real", dst, preset="release-loss")
    for index, mask in enumerate(golden["mask_k35"]):
        assert ((load(dst / f"{index}.png") > 0) != (mask > 0)).sum() <= 4


def test_a_folder_that_was_emptied_by_hand_is_empty(src, dst):
    extract_creases(src / "0", dst)
    for path in dst.glob("[!.]*"):  # as `rm dst/*` does
        path.unlink()
    assert extract_creases(src / "1", dst, size=32).written == 3
    assert len((dst / ".fastpalm-sources").read_text().splitlines()) == 3


def test_a_run_that_wrote_nothing_binds_no_later_one(src, dst):
    with pytest.raises(ValueError, match="did not write"):
        extract_creases(src, dst, overlay=src / "0")
    assert extract_creases(src, dst, size=32).written == 6
    with pytest.raises(ValueError, match="size 32, not unset"):
        extract_creases(src, dst)


@pytest.mark.parametrize(
    "ramp", [np.int16([[-100, -60, 100]]), np.float32([[-1, -0.6, 1]]), np.uint16([[0, 200, 1000]])]
)
def test_an_overlay_keeps_the_order_of_greys_at_any_depth(ramp):
    assert overlay_creases(ramp, np.zeros((1, 3), np.uint8))[0, :, 0].tolist() == [0, 51, 255]


def test_an_images_name_is_not_taken_for_a_new_folder(src, tmp_path):
    with pytest.raises(ValueError, match=r"out\.PNG names an image"):
        extract_creases(src / "0/0.png", tmp_path / "out.PNG")
    assert os.listdir(tmp_path) == ["src"]
