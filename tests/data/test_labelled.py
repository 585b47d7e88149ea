"""Labelled sets: each layout mocked, list files, and what is loaded."""

import csv
import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastpalm.data import find_palms, load_palms, write_image_set
from fastpalm.data.layouts import LAYOUTS
from fastpalm.metrics import compare
from tests.data.palms import palm, save


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(source, **options):
    return {x.name: (x.palm, x.capture) for x in find_palms(source, **options).samples}


MOCKS = {
    "folders": {
        "张 三/a.JPG": ("张 三", None),
        "张 三/a.png": ("张 三", None),
        "b/1_1.png": ("b", None),
    },
    "tongji": {
        "ROI/session1/00001.bmp": ("1", "1"),
        "ROI/session1/00010.bmp": ("1", "1"),
        "ROI/session1/00011.bmp": ("2", "1"),
        "ROI/session2/00010.bmp": ("1", "2"),
        "ROI/session2/06000.tiff": ("600", "2"),
    },
    "polyu": {
        "PolyU_001_F_01.bmp": ("1", "f"),
        "PolyU_01_S_1.bmp": ("1", "s"),
        "PolyU_386_S_10.bmp": ("386", "s"),
        "PolyU_2_03.bmp": ("2", None),
    },
    "polyu-ms": {
        "Multispectral_B/001/1_01_s.bmp": ("1", "1"),
        "Multispectral_B/002/2_06_s.bmp": ("2", "2"),
        "Multispectral_R/001/1_01_s.bmp": ("1", "1"),
    },
    "iitd": {
        "Segmented/Left/001_1.bmp": ("1_left", None),
        "Segmented/Left/001_2.bmp": ("1_left", None),
        "Segmented/Right/001_1.bmp": ("1_right", None),
    },
    "casia": {
        "0001/0001_m_l_01.jpg": ("1_l", None),
        "0001/0001_m_r_01.jpg": ("1_r", None),
        "0002/0002_f_l_08.JPG": ("2_l", None),
    },
    "casia-ms": {
        "001_l_850_01.jpg": ("1_l", None),
        "001_l_WHT_01.jpg": ("1_l", None),
        "001_r_460_06.jpg": ("1_r", None),
    },
    "mpd": {
        "001_1_h_l_01.jpg": ("1_l", "1"),
        "001_2_m_l_10.jpg": ("1_l", "2"),
        "001_1_h_r_01.jpg": ("1_r", "1"),
    },
    "vera": {
        "029-M/029_L_1_1.png": ("29_l", "1"),
        "029-M/029_R_2_5.png": ("29_r", "2"),
        "030-F/030_L_1_1.png": ("30_l", "1"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wrapper", ["", "As downloaded/"])
def test_each_layout_is_recognized_among_litter(tmp_path, layout, wrapper):
    expected = {wrapper + name: label for name, label in MOCKS[layout].items()}
    litter = [".DS_Store", "Thumbs.db", "__MACOSX/a/._1.png", "readme.txt"]
    files = find_palms(touch(tmp_path, [*expected, *litter, "cover.jpg"]))
    assert (files.layout, len(files.skipped), files.unlabelled) == (layout, 4, ["cover.jpg"])
    assert labels(tmp_path) == labels(tmp_path, layout=layout) == expected


def test_a_part_of_a_set_is_recognized_by_its_own_path(tmp_path):
    touch(tmp_path, [*MOCKS["tongji"], *MOCKS["iitd"]])
    assert labels(tmp_path / "ROI/session2")["00010.bmp"] == ("1", "2")
    assert labels(tmp_path / "Segmented/Right") == {"001_1.bmp": ("1_right", None)}


def test_iitds_photos_are_left_out(tmp_path):
    photos = ["Left Hand/001_1.JPG", "Right Hand/001_1.JPG"]
    assert find_palms(touch(tmp_path, [*MOCKS["iitd"], *photos])).unlabelled == photos


@pytest.mark.parametrize(
    ("names", "captures"),
    [
        ("a/1_1.png a/2_1.png b/02_1.png", ["1", "2", "2"]),
        ("1/1_1.png 1/1_2.png 2/2_1.png", [None] * 3),
        ("a/1_1.png a/2_1.png b/x.png", [None] * 3),
    ],
)
def test_captures_in_folders(tmp_path, names, captures):
    assert [x.capture for x in find_palms(touch(tmp_path, names.split())).samples] == captures


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1.png 2.png", "names such as 1.png.*--pattern"),
        ("train/a/1.png test/a/2.png", "test/a and train/a.*--layout folders.*--pattern"),
        ("Left/1_1.png Right/1_1.png", "Left does not look like.*--layout folders"),
        ("session1/a.png session2/a.png", "session1 does not look like"),
        ("1/1_left_1.png 1/1_right_1.png 2/2_left_1.png", "1 seems to hold both hands"),
        ("PolyU_1_1.bmp 001_l_850_01.jpg", "--layout polyu or --layout casia-ms"),
        ("a/PolyU_1_1.bmp b/x.bmp", "--layout polyu or --layout folders"),
        ("raw/session1/00001.tiff roi/session1/00001.bmp", "one shot.*--pattern"),
        ("notes.txt", "no images"),
    ],
)
def test_labels_are_never_guessed(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        find_palms(touch(tmp_path, names.split()))


def test_options_settle_it(tmp_path):
    touch(tmp_path, ["7/L/day1.png", "7/R/day2.png", "7/notes.png"])
    assert {x for x, _ in labels(tmp_path, layout="folders").values()} == {"7", "7/L", "7/R"}
    pattern = r"(?P<subject>\d+)/(?P<hand>[LR])/day(?P<capture>\d)"
    assert list(labels(tmp_path, pattern=pattern).values()) == [("7_L", "1"), ("7_R", "2")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": r"(\d+)"}, "needs a group named palm or subject.*it has none"),
        ({"pattern": r"(?P<palm>\d)(?P<side>.)"}, "it has palm, side"),
        ({"pattern": "(?P<palm>z)"}, "--pattern fits no name"),
        ({"layout": "vera"}, "--layout vera fits no name"),
        ({"layout": "other"}, "layout must be one of"),
        ({"layout": "vera", "pattern": "a"}, "not both"),
        ({"root": "a"}, "for a list file"),
        ({"band": "940"}, "it has 460, 850, wht"),
        ({"palms": "1-3"}, "1-3 is not a range within 1-2"),
        ({"palms": "0"}, "within 1-2"),
        ({"palms": "2-1"}, "within 1-2"),
        ({"palms": "a"}, "must be like 1-40"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        find_palms(touch(tmp_path, MOCKS["casia-ms"]), **options)


def test_palms_and_bands_are_picked(tmp_path):
    touch(tmp_path / "a", [f"p{n}/x.png" for n in (10, 2, 1, 33, 9)])
    for palms, expected in (("2-4", "p2 p9 p10"), ("4-", "p10 p33"), ("5, 1-1", "p1 p33")):
        assert [x.palm for x in find_palms(tmp_path / "a", palms=palms).samples] == expected.split()
    touch(tmp_path / "b", MOCKS["casia-ms"])
    assert list(labels(tmp_path / "b", band="WHT")) == ["001_l_WHT_01.jpg"]


LISTED = {"左 手/a 1.png": ("7", None), "b/é.JPG": ("12", None)}


@pytest.mark.parametrize(
    "text",
    [
        "左 手/a 1.png 7\nb/é.JPG 12",
        "\ufeff# mine\r\n\r\n./左 手\\a 1.png\t7 \r\n  b/é.JPG   12\r\nb/é.JPG 12\r\n",
        '"左 手/a 1.png","7"\rb/é.JPG;12;;\r',
        "sep=;\n左 手/a 1.png;7\nb/é.JPG;12\n",
        "path label\n左 手/a 1.png 7\nb/é.JPG 12",
        "path,label\n左 手/a 1.png,7\n,\nb/é.JPG,12\n",
        '\ufeffsep=;\nMine;;\n\n Label ;Note;File name\n7;"x;\ny";左 手/a 1.png\n12;; b/é.JPG;\n',
        "\timage_path\tpalm\n0\t左 手/a 1.png\t7\n\timage_path\tpalm\n1\tb/é.JPG\t12\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (touch(tmp_path, LISTED) / "list").write_bytes(text.encode())
    assert labels(tmp_path / "list") == LISTED
    assert len(find_palms(tmp_path / "list").samples) == 2


@given(st.text('ab ,;"#\té', min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_any_name_that_a_csv_writer_quotes_is_read_back(tmp_path_factory, text, delimiter):
    root, name = tmp_path_factory.mktemp("list"), f"x{text}.png"
    with open(touch(root, [name]) / "list.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("label", "path"), (f"#x{text}y", name)])
    assert labels(root / "list.csv") == {name: (f"#x{text}y", None)}


@pytest.mark.parametrize("text", ["file,id\na.png,1", "a.png 1\nb.png"])
def test_labels_that_are_there_are_never_dropped(tmp_path, text):
    (touch(tmp_path, ["a.png"]) / "list").write_text(text)
    with pytest.raises(ValueError, match="neither one image and its label"):
        find_palms(tmp_path / "list", labelled=False)


@pytest.mark.parametrize(
    "text", ["a 1.png\nb.png", '"a 1.png",\nb.png,', "# Mine\nFile\na 1.png\nb.png"]
)
def test_a_list_needs_labels_only_where_they_are_used(tmp_path, text):
    (touch(tmp_path, ["b.png"]) / "list").write_text(text)
    found = labels(tmp_path / "list", labelled=False)
    assert found == {name: (name, None) for name in ("a 1.png", "b.png")}
    assert find_palms(tmp_path / "list", labelled=False).layout == "unlabelled"
    for options in ({}, {"labelled": False, "palms": "1"}):
        with pytest.raises(ValueError, match="neither one image and its label"):
            find_palms(tmp_path / "list", **options)


def test_a_list_with_hands_captures_another_root_and_another_encoding(tmp_path):
    touch(tmp_path / "images", ["掌.png"])
    (tmp_path / "list").write_text("file,subject,hand,session\n掌.png,3,L,2\n", "utf-16")
    with pytest.raises(ValueError, match="--encoding"):
        find_palms(tmp_path / "list")
    with pytest.raises(ValueError, match="--root"):
        find_palms(tmp_path / "list", encoding="utf-16")
    found = labels(tmp_path / "list", encoding="utf-16", root=tmp_path / "images")
    assert found == {"掌.png": ("3_L", "2")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no images"),
        ("a.png 1\nb.png\n", "line 2 is neither"),
        ("a.png 1 2\n", "line 1 is neither"),
        ("a.png\t1 2\n", "line 1 is neither"),
        ("a.png,7 # blurred\n", "line 1 is neither"),
        ("a.png,1,2\n", "line 1 is neither"),
        ("/gone/a.png 1\n", "paths are absolute"),
        ("C:\\gone\\a.png 1\n", "paths are absolute"),
        ("a.png b.png 1\n", "line 1 is neither"),
        ("a.png b.png\n", "line 1 is neither"),
        ("path,label\na.png,1\nb.png\n", "line 3 has no palm"),
        ("a.png 1\nb.png #N/A\n", "line 2 has no palm, but '#N/A'"),
        ("path,label\na.png,1\nTotal,1\n", "line 3: 'Total' is not the name of an image"),
        ("path,label\na,b.png,1\n", "line 2 has more cells"),
        ('path,label\na.png,"1\nb.png,2\n', "unexpected end"),
        ("path,label,class\na.png,1,2\n", "either of label and class"),
        ("a.png 001\nb.png 1\n", "line 2: '1' and '001' may be one palm"),
        ("a.png Ann\nb.png ann\n", "may be one palm"),
        ("x" * 200_000, "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_list_is_refused_by_its_line(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(ValueError, match=message):
        find_palms(tmp_path / "list")


def test_a_set_is_held_as_bytes_with_its_copies_and_failures(tmp_path):
    names = [f"{p}/{c}_1.png" for p, c in itertools.product((9, 10), (1, 2))]
    for seed, name in enumerate(names):
        save(tmp_path / name, palm(seed))
    save(tmp_path / "10/2_2.bmp", palm(4, 97, 96))
    shutil.copy(tmp_path / "9/1_1.png", tmp_path / "10/2_3.png")
    shutil.copy(tmp_path / "10/1_1.png", tmp_path / "10/2_4.png")
    (touch(tmp_path, ["1/1_1.png"]) / "9/1_2.png").write_bytes(
        (tmp_path / "9/1_1.png").read_bytes()[:200]
    )
    palms = load_palms(find_palms(tmp_path), 48)
    assert torch.equal(palms.images[:4, 0], torch.tensor(np.array([palm(n) for n in range(4)])))
    assert (palms.images.shape, palms.images.dtype) == ((7, 1, 48, 48), torch.uint8)
    assert (palms.palms, palms.labels.tolist()) == (["9", "10"], [0, 0, 1, 1, 1, 1, 1])
    assert palms.captures.tolist() == [0, 1, 0, 1, 1, 1, 1]
    assert palms.shapes == {(48, 48): 6, (97, 96): 1}
    assert palms.duplicates == [["9/1_1.png", "10/2_3.png"]]
    assert palms.repeats == [["10/1_1.png", "10/2_4.png"]]
    assert list(palms.failed) == ["1/1_1.png", "9/1_2.png"]
    with pytest.raises(ValueError, match=r"can be read; 1/1_1\.png: not an image"):
        load_palms(find_palms(tmp_path, palms="1"))


def test_deep_images_keep_their_precision_beside_others(tmp_path):
    deep = np.arange(48 * 48, dtype=np.uint16).reshape(48, 48) + 60_000
    for index, pixels in enumerate([palm(0), deep, palm(1)]):
        save(tmp_path / f"a/{index}.png", pixels)
    images = load_palms(find_palms(tmp_path), 48).images[:, 0]
    np.testing.assert_allclose(images, [palm(0) / 255, deep / 65535, palm(1) / 255], atol=1e-7)


@pytest.mark.parametrize(
    ("pixels", "span"),
    [
        (np.uint16([[0, 1023]]), "0 to about 0.25"),
        (np.uint16([[0, 16383]]), "0 to about 0.25"),
        (np.float32([[0, 0.05]]), "0 to about 0.05"),
        (np.float32([[3, 1e6]]), r"3 to about 1e\+06"),
        (np.float32([[-1, 1]]), "-1 to about 1"),
    ],
)
def test_greys_that_a_network_would_misread_are_told(tmp_path, pixels, span):
    save(tmp_path / "a/1.tif", pixels.repeat(2, 0))
    with pytest.warns(UserWarning, match=f"pixels run from {span},"):
        load_palms(find_palms(tmp_path), 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "white", "brightest"),
    [
        *((np.uint16, white, 200) for white in (4095, 65535)),
        *((np.float32, white, 260) for white in (1, 255, 4095)),
    ],
)
def test_a_file_of_any_depth_reads_as_in_eight_bits_wherever_it_is(
    tmp_path, dtype, white, brightest
):
    shots = np.array([[[0, 60], [130, brightest]], [[0, 9], [20, 40]]])  # the second is dark
    for index, levels in enumerate(shots * (white / 255)):
        save(
            tmp_path / f"{index}/1.tif",
            (levels.round() if dtype == np.uint16 else levels).astype(dtype),
        )
    palms = load_palms(find_palms(tmp_path), 2)
    np.testing.assert_allclose(palms.images[:, 0], shots / 255, atol=2e-4)
    assert list(palms.whites) == [white] * (white not in (1, 65535))
    brightness = SimpleNamespace(size=2, encode=lambda x: x.mean((1, 2, 3)), score=torch.outer)
    dark = tmp_path / "1/1.tif"
    assert compare(brightness, dark, dark) == pytest.approx(
        float(palms.images[1].mean() ** 2), 1e-5
    )


def test_a_runs_sheets_are_never_taken_for_palms(tmp_path):
    for name in ("a/1.png", "run/samples/1.png"):
        save(tmp_path / name, np.zeros((2, 2), np.uint8))
    for name in ("manifest.json", "metrics.jsonl"):
        (tmp_path / "run" / name).touch()
    assert [x.name for x in find_palms(tmp_path).samples] == ["a/1.png"]
    with pytest.raises(ValueError, match="run is a training run"):
        find_palms(tmp_path / "run", labelled=False)


def test_our_own_sets_are_read_back(tmp_path):
    def draw(ids, _samples):
        return torch.tensor(ids).view(-1, 1, 1, 1).expand(-1, 1, 8, 8) / 255

    write_image_set(tmp_path, draw, ids=70, samples=2, command="test", settings={})
    palms = load_palms(find_palms(tmp_path), 8)
    assert palms.labels.tolist() == palms.images[:, 0, 0, 0].tolist() == sorted([*range(70)] * 2)
    assert (palms.files.unlabelled, palms.captures) == ([], None)
