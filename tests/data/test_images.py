import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageOps

from fastpalm.data import MOST_PIXELS, contact_sheet, read_image, to_bytes, to_tensor, write_image
from fastpalm.data.images import resized
from fastpalm.models.images import at_size

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")

GREY = np.random.default_rng(0).integers(0, 256, (37, 50), np.uint8)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_reads_alike_however_it_is_stored(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a{suffix}"), GREY, strict=True)


def test_a_palette_is_looked_up_and_alpha_is_dropped(tmp_path):
    inverted = Image.fromarray(255 - GREY)
    inverted.putpalette([255 - index for index in range(256) for _ in "rgb"])
    inverted.save(tmp_path / "palette.png", transparency=3)
    Image.fromarray(np.dstack([GREY, GREY, GREY, GREY[::-1]])).save(tmp_path / "alpha.png")
    for name in ("palette.png", "alpha.png"):
        np.testing.assert_array_equal(read_image(tmp_path / name), GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_turns_an_image_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(tmp_path / f"plain{suffix}")
    Image.fromarray(GREY).save(tmp_path / f"turned{suffix}", exif=exif)
    stored = Image.fromarray(read_image(tmp_path / f"plain{suffix}"))
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    assert (orientation == 1) == np.array_equal(upright, stored)
    np.testing.assert_array_equal(read_image(tmp_path / f"turned{suffix}"), upright)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_keep_every_bit(tmp_path, bits, suffix, channels):
    deep = np.random.default_rng(bits).integers(0, 2**bits, (20, 30), np.uint16)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.dstack([deep] * channels))
    pixels = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(pixels, deep, strict=True)
    np.testing.assert_array_equal((to_tensor([pixels])[0, 0] * 65535).round(), deep)


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp"])
def test_a_truncated_file_is_named(tmp_path, suffix, options):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(GREY).save(path, **options)
    whole = path.read_bytes()
    for length in (0, 1, 20, len(whole) // 2, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"cut{suffix}"):
            read_image(path)


@pytest.mark.parametrize("side", [8945, 10_000, 30_000, 2**31 - 1])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", GREY)[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data + bytes(10**7))
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"limit of {MOST_PIXELS:,} pixels"):
        read_image(tmp_path / "huge.png")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 10**6


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp", ".avif"])
def test_a_header_with_any_byte_cleared_is_read_or_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(GREY).save(path)
    whole, outcomes = path.read_bytes(), set()
    for at in range(200):
        path.write_bytes(whole[:at] + b"\0" + whole[at + 1 :])
        try:
            outcomes.add(read_image(path).ndim)
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


def test_a_float_image_must_be_finite(tmp_path):
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="NaN"):
        read_image(tmp_path / "a.tif")


@given(
    pixels=arrays.arrays(
        np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3]))
    )
)
def test_another_library_reads_what_is_written(tmp_path, pixels):
    write_image(tmp_path / "掌 纹.png", pixels)
    np.testing.assert_array_equal(np.atleast_3d(Image.open(tmp_path / "掌 纹.png")), pixels)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("name", "dtype"), [("a.png", np.uint16), ("a.tif", np.float32)])
def test_deep_pixels_are_written_whole(tmp_path, name, dtype):
    write_image(tmp_path / name, deep := GREY.astype(dtype) * 200)
    np.testing.assert_array_equal(Image.open(tmp_path / name), deep)


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("a.png", GREY / np.float32(255), "cannot hold float32"),
        ("a.jpg", GREY * np.uint16(257), "cannot hold uint16"),
        ("a.png", np.dstack([GREY] * 4), "must have shape"),
        ("a.png", GREY[:0], "must have shape"),
        ("a.png", GREY > 9, "got bool"),
        ("a.tif", GREY.astype(np.float16), "got float16"),
        ("a.tif", np.dstack([GREY / 255] * 3), "got float64"),
        ("a.foo", GREY, "suffix"),
        ("a", GREY, "suffix"),
    ],
)
def test_what_a_file_would_not_show_is_not_written(tmp_path, name, pixels, message):
    with pytest.raises(ValueError, match=message):
        write_image(tmp_path / name, pixels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [0, 1, 4, 6])
def test_bytes_round_and_saturate(device, count):
    values = torch.tensor([2, -1, 0, 0.4 / 255, 0.6 / 255, 1], device=device)
    assert to_bytes(values[:count]).tolist() == [255, 0, 0, 0, 1, 255][:count]


def test_a_sheet_fills_rows_first():
    images = torch.arange(5, dtype=torch.uint8).view(5, 1, 1, 1).expand(5, 1, 1, 2)
    assert contact_sheet(images, 3, gap=0)[..., 0].tolist() == [
        [0, 0, 1, 1, 2, 2],
        [3, 3, 4, 4, 80, 80],
    ]


@pytest.mark.parametrize("turned", [False, True])
def test_a_long_side_is_averaged_though_the_other_grows(turned):
    stripes = np.tile(np.array([0, 200, 0, 0], np.uint8), (5, 8))
    stripes = stripes.T if turned else stripes
    assert (resized(stripes, 8) == 50).all()
    torch.testing.assert_close(
        at_size(to_tensor([stripes]).float(), 8), torch.full((1, 1, 8, 8), 50.0)
    )
