"""Which tile shape suits which job. `benchmarks/tune_cuda.py` measures the candidates."""

import math

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.cuda.tiling import AdjointShape, FilterShape

Size = tuple[int, int, int]  # planes, height, width
Shape = FilterShape | AdjointShape

# 4x4 patches load least, but past this many taps their code overflows the instruction cache.
_MOST_TAPS_FOR_4X4 = 260


def _blocks(shape: Shape, size: Size) -> int:
    sides = (shape.planes, *shape.tile)
    return math.prod(math.ceil(whole / side) for whole, side in zip(size, sides, strict=True))


def _cells(shape: Shape, size: Size, halo: float) -> float:
    """Return how many cells the blocks work on, those past the image's edge included."""
    return _blocks(shape, size) * shape.planes * math.prod(side + 2 * halo for side in shape.tile)


def filter_shapes(
    bank: LineFilter, size: Size, interleaved: bool, in_order: bool, processors: int
) -> list[FilterShape]:
    """Return shapes from the fastest to the one that holds the largest bank.

    `in_order` says that directions are recorded or looked up, so that none may be mirrored.
    """
    shapes = []
    mirrored = bank.taps > _MOST_TAPS_FOR_4X4 and not in_order
    if bank.taps <= _MOST_TAPS_FOR_4X4 or mirrored:
        # Four planes' blur would crowd all other blocks out, and pcem finds one peak a block.
        tiles = [] if bank.blur else [((32, 32), 4, 2)]
        if not interleaved:
            tiles += [((64, 64), 1, 2), ((56, 32), 1, 4)]
        shapes = [
            FilterShape(tile, planes, (4, 4), 38 if mirrored else 64, blocks, mirrored)
            for tile, planes, blocks in tiles
        ]
        shapes.sort(key=lambda shape: _cells(shape, size, bank.reach / 6))  # a halo is only loaded
    shapes.append(FilterShape((32, 64 if size[2] > 32 else 32), 1, (2, 4), 48, 3))
    shapes = [shape for shape in shapes if _blocks(shape, size) >= processors]
    return [*shapes, FilterShape((16, 32), 1, (1, 2)), FilterShape((8, 32), 1, (1, 1), blocks=1)]


def adjoint_shapes(
    bank: LineFilter, size: Size, interleaved: bool, processors: int
) -> list[AdjointShape]:
    if interleaved:
        shapes = [AdjointShape((32, 32), 4, 512), AdjointShape((64, 64), 4, 1024)]
    else:
        shapes = [AdjointShape((32, 32), 1, 256), AdjointShape((64, 64), 1, 512)]
        shapes += [AdjointShape(tile, 1, 1024) for tile in ((86, 128), (112, 112), (128, 128))]
    shapes = [shape for shape in shapes if _blocks(shape, size) >= processors]
    shapes.sort(key=lambda shape: _cells(shape, size, bank.reach + bank.blur_reach))
    return [*shapes, AdjointShape((16, 32), 1, 512)]
