"""Which tile shape suits which job. `benchmarks/tune_cuda.py` measures the candidates."""

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.cuda.tiling import AdjointShape, FilterShape

Size = tuple[int, int, int]  # planes, height, width


def _fills_gpu(size: Size, side: int, processors: int) -> bool:
    planes, height, width = size
    return planes * height * width >= side * side * processors // 2


def filter_shapes(
    bank: LineFilter, size: Size, interleaved: bool, processors: int
) -> list[FilterShape]:
    """Return shapes from the fastest to the one that holds the largest bank."""
    shapes = []
    if _fills_gpu(size, 64, processors):
        if interleaved or max(size[1:]) <= 32:
            shapes.append(FilterShape((32, 32), 4, (4, 4)))
        shapes += [FilterShape((64, 64), 1, (4, 4)), FilterShape((32, 64), 1, (2, 4))]
    return [*shapes, FilterShape((16, 32), 1, (2, 2)), FilterShape((8, 32), 1, (1, 1), blocks=1)]


def adjoint_shapes(
    bank: LineFilter, size: Size, interleaved: bool, processors: int
) -> list[AdjointShape]:
    shapes = []
    if _fills_gpu(size, 64, processors):
        if interleaved:
            shapes.append(AdjointShape((32, 32), 4, 512))
        if max(size[1:]) > 32:
            shapes.append(AdjointShape((64, 64), 1, 512))
    return [*shapes, AdjointShape((32, 32), 1, 512)]
