"""Between image files, arrays of pixels and tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastpalm.data.files import AnyPath, write_whole

Pixels = NDArray[Any]

MOST_PIXELS = 80_000_000
LARGEST_SIZE = 8192  # of a square that is asked for: it can be read back
# Runs of one value pack smaller, and a fifth sooner, without PNG's differences between neighbours.
_LINE_ART = (cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE)


def read_encoded(path: AnyPath) -> bytes:
    """Return an image file's bytes, unless its header states more than `MOST_PIXELS`."""
    with open(path, "rb") as file:
        try:  # OpenCV has no call that reads a header alone
            width, height = PIL.Image.open(file).size
        except PIL.Image.DecompressionBombError:
            raise ValueError(f"more than the limit of {MOST_PIXELS:,} pixels") from None
        except Exception:  # each of Pillow's formats raises its own kinds
            raise ValueError("not an image of a supported kind, or its header is damaged") from None
        if width * height > MOST_PIXELS:
            raise ValueError(f"{width}x{height} is more than the limit of {MOST_PIXELS:,} pixels")
        file.seek(0)
        return file.read()


def decode(data: bytes, *, colour: bool = False) -> Pixels:
    """Return (H, W) grey or (H, W, 3) RGB pixels at the file's own depth, upright by its EXIF."""
    try:
        flags = (cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE) | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise ValueError(f"cannot be decoded: {error.err}") from None
    if pixels is None:
        raise ValueError("cannot be decoded: it is truncated or damaged")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("holds NaN or infinity")
    return pixels[..., ::-1] if colour else pixels


def read_image(path: AnyPath) -> Pixels:
    """Return a file's (H, W) grey pixels: uint8, uint16 or float, as stored. Alpha is dropped."""
    try:
        return decode(read_encoded(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def full_scale(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def _unit(pixels: Pixels) -> Pixels:
    return np.divide(pixels, full_scale(pixels.dtype), dtype=np.float32)


def resized(pixels: Pixels, size: int) -> Pixels:
    """Return size x size pixels: averaged where they shrink, else bilinear."""
    if pixels.dtype != np.uint8:
        pixels = _unit(pixels)
    height, width = (min(side, size) for side in pixels.shape[:2])
    # In two steps, since OpenCV averages only where no side grows.
    shrunk = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk, (size, size), interpolation=cv2.INTER_LINEAR)


def to_tensor(images: Sequence[Pixels]) -> Tensor:
    """Stack images of one size and type as (N, C, H, W): uint8 as it is, else float32 in [0, 1]."""
    stack = np.stack(images)
    stack = stack[:, None] if stack.ndim == 3 else stack.transpose(0, 3, 1, 2)
    return torch.from_numpy(stack if stack.dtype == np.uint8 else _unit(stack))


def to_bytes(images: Tensor) -> Pixels:
    """Round values in [0, 1] to uint8 on their device, and return them as an array."""
    if images.dtype == torch.uint8:
        return images.cpu().numpy()
    images = images.detach().float()
    if images.is_cpu and images.numel():
        # One pass: a second float batch would be paged in afresh at every call.
        row = images.reshape(1, -1).numpy()
        return cv2.addWeighted(row, 255, row, 0, 0, dtype=cv2.CV_8U).reshape(images.shape)
    return images.mul(255).round_().clamp_(0, 255).to(torch.uint8).cpu().numpy()


def encode(pixels: Pixels, suffix: str = ".png", *, line_art: bool = False) -> bytes:
    """Encode (H, W), (H, W, 1) or RGB (H, W, 3) pixels. `line_art` is for PNGs of flat areas."""
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    encoded, data = cv2.imencode(suffix, pixels, _LINE_ART if line_art else ())
    if not encoded:
        raise ValueError(f"{pixels.shape} {pixels.dtype} pixels cannot be encoded as {suffix}")
    return data.tobytes()


def check_writable(path: Path) -> None:
    if not (path.suffix.isascii() and cv2.haveImageWriter(path.suffix)):
        raise ValueError(f"{path} must end in an image format's suffix, such as .png")


def write_image(path: AnyPath, pixels: Pixels) -> None:
    """Write pixels as `encode` takes them, in the format that the suffix names."""
    path, pixels = Path(path), np.asarray(pixels)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or not pixels.size:
        raise ValueError(f"pixels must have shape (H, W) or (H, W, 1 or 3), got {pixels.shape}")
    kinds = (
        "uint8",
        "uint16",
        "float32",
        *("int16", "int32", "float64") * (pixels.shape[2:] != (3,)),
    )
    if pixels.dtype.name not in kinds:
        raise ValueError(f"these pixels must be one of {', '.join(kinds)}, got {pixels.dtype}")
    check_writable(path)
    data = encode(pixels, path.suffix)
    if pixels.itemsize > 1:  # OpenCV cuts to 8 bits, without scaling, what a format cannot hold
        stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if stored is not None and stored.itemsize == 1:
            raise ValueError(f"{path} cannot hold {pixels.dtype}: write uint8, or a .tif")
    write_whole(path, data)
