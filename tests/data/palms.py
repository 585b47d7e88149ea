"""Small stand-in palms, and ways to look at a folder."""

import numpy as np
from PIL import Image


def palm(seed, height=48, width=48):
    """A noisy bright field with one dark line across it."""
    pixels = np.random.default_rng(seed).integers(150, 200, (height, width), np.uint8)
    pixels[seed % height] -= 100
    return pixels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def pictures(root):
    return sorted(name for name in contents(root) if name.endswith(".png"))
