import errno
import json
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpalm import __version__
from fastpalm.data import find_images, output_folder
from fastpalm.data.naming import output_stems


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")


def test_images_are_told_from_junk(tmp_path):
    images = ["B.JPG", "a.jpg", "掌 纹/1 2.Tiff"]
    junk = [".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"]
    touch(tmp_path, *images, *junk, "__MACOSX/a.jpg", ".cache/a.png")
    os.mkfifo(tmp_path / "pipe.png")
    listing = find_images(tmp_path)
    assert listing.images == images
    assert sorted(listing.skipped) == sorted([*junk, "__MACOSX", ".cache", "pipe.png"])


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.png", "set/b.png")
    links = {"more": "../elsewhere", "c.png": "b.png", "loop": ".", "gone.png": "nowhere"}
    for name, target in {**links, "self.png": "self.png"}.items():
        (tmp_path / "set" / name).symlink_to(target)
    listing = find_images(tmp_path / "set")
    assert listing.images == ["b.png", "c.png", "more/a.png"]
    assert sorted(listing.unreadable) == ["gone.png", "self.png"]


def test_stems_are_plain_where_they_can_be():
    stems = {
        "a.jpg": "a.jpg",
        "a.png": "a",
        "b.JPG": "b",
        "c.bmp": "c.bmp",
        "c.png/d.bmp": "c.png/d",
    }
    assert output_stems(list(stems), [".png"]) == stems


parts = st.builds(
    str.__add__,
    st.sampled_from(["a", "A", "a.jpg", "a.png", "a.jpg~2"]),
    st.sampled_from([".png", ".PNG", ".jpg", ".JPG"]),
)


@given(st.lists(st.lists(parts, min_size=1, max_size=2).map("/".join), min_size=9, unique=True))
def test_no_two_outputs_are_one_file_even_with_case_ignored(names):
    stems = output_stems(names, [".png"])
    outputs = {f"{stems[name]}.png".casefold() for name in names}
    assert len(outputs) == len(names)
    assert not outputs & {os.path.dirname(name).casefold() for name in names}
    assert stems == output_stems(names[::-1], [".png"])


def test_the_manifest_keeps_other_settings_out(tmp_path):
    with output_folder(tmp_path, "make", {"seed": 1, "size": (2, 3)}, ids=4) as folder:
        folder.write("a.png", b"")
    before = (tmp_path / "manifest.json").read_bytes()
    manifest = json.loads(before)
    assert manifest.pop("versions")["fastpalm"] == __version__
    settings = {"seed": 1, "size": [2, 3]}
    assert manifest == {"format": 1, "command": "make", "settings": settings, "ids": 4}
    for command, other, cause in [
        ("make", {**settings, "seed": 2}, "seed 1, not 2"),
        ("make", {"seed": 1}, "size"),
        ("other", settings, "command 'make', not 'other'"),
    ]:
        with pytest.raises(ValueError, match=cause), output_folder(tmp_path, command, other):
            pass
    assert (tmp_path / "manifest.json").read_bytes() == before
    with output_folder(tmp_path, "make", {"seed": 1, "size": (2, 3)}, ids=5):
        pass


@pytest.mark.parametrize("name", ["a.png", "manifest.json", ".hidden"])
def test_a_users_folder_is_left_as_it_was(tmp_path, name):
    touch(tmp_path, name)
    with pytest.raises(ValueError, match="new or empty"), output_folder(tmp_path, "make", {}):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_one_run_at_a_time(tmp_path):
    with output_folder(tmp_path, "make", {}):
        for _ in range(2):
            with (
                pytest.raises(ValueError, match="another run"),
                output_folder(tmp_path, "make", {}),
            ):
                pass


def test_what_a_killed_run_left_is_cleared(tmp_path):
    touch(tmp_path, ".fastpalm-partial-12", ".fastpalm-lock")
    with output_folder(tmp_path, "make", {}):
        pass
    assert os.listdir(tmp_path) == ["manifest.json"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with output_folder(tmp_path, "make", {}) as folder:
        folder.write("a.png", b"old")
        monkeypatch.setattr(os, "replace", full)
        with pytest.raises(OSError, match=r"No space.*a\.png"):
            folder.write("a.png", b"new")
    assert sorted(os.listdir(tmp_path)) == ["a.png", "manifest.json"]
    assert (tmp_path / "a.png").read_bytes() == b"old"


def test_memory_does_not_grow_with_the_subfolders(tmp_path):
    with output_folder(tmp_path, "make", {}) as folder:
        tracemalloc.start()
        try:
            for number in range(500):  # of few distinct parts, which pathlib may intern for good
                folder.write(f"{number // 25}/{number % 25}/a.png", b"")
            blocks = len(tracemalloc.take_snapshot().traces)
        finally:
            tracemalloc.stop()
    assert blocks < 500
