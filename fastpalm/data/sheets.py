"""Contact sheets: many images in one picture."""

import numpy as np
from torch import Tensor

from fastpalm.data.images import Pixels, to_bytes

_BACKGROUND = 80  # a grey that stands out from white patterns, palms and black masks


def contact_sheet(images: Tensor, columns: int = 8, *, gap: int = 4) -> Pixels:
    """Tile (N, 1 or 3, H, W) images in [0, 1] row by row, as (height, width, 1 or 3) uint8."""
    if images.ndim != 4 or not len(images):
        raise ValueError(f"images must have shape (N, C, H, W), N > 0, got {tuple(images.shape)}")
    if columns < 1:
        raise ValueError(f"columns must be at least 1, got {columns!r}")
    count, channels, height, width = images.shape
    columns = min(columns, count)
    rows = -(-count // columns)
    shape = (gap + rows * (height + gap), gap + columns * (width + gap), channels)
    sheet = np.full(shape, _BACKGROUND, np.uint8)
    for index, tile in enumerate(to_bytes(images).transpose(0, 2, 3, 1)):
        row, column = divmod(index, columns)
        top, left = gap + row * (height + gap), gap + column * (width + gap)
        sheet[top : top + height, left : left + width] = tile
    return sheet
