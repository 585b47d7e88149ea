"""Tile shapes, and layouts of shared memory in which a warp's loads meet in no bank."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fastpalm.kernels.bank import LineFilter
from fastpalm.kernels.cuda.program import Program, program
from fastpalm.kernels.cuda.schedule import walk_lines

WARP = 32
_MOST_UNROLLED_TAPS = 7000  # more compile for too long, and overflow the instruction cache


class FilterShape(NamedTuple):
    tile: tuple[int, int]  # at least; rounded up to whole patches
    planes: int  # a block
    patch: tuple[int, int]  # a thread
    registers: int = 64  # taps held
    blocks: int = 2  # an SM, which caps the registers
    mirrored: bool = False  # see `walk_lines`; only where no direction is recorded


class AdjointShape(NamedTuple):
    tile: tuple[int, int]
    planes: int
    threads: int


def _conflicts(cells: Iterable[int]) -> int:
    return max(Counter(cell % WARP for cell in cells).values())


def _round_up(value: int, step: int) -> int:
    return math.ceil(value / step) * step


def _plane_cells(cells: int, planes: int) -> int:
    """Start planes on evenly spaced banks: channels-last lanes run across them."""
    return _round_up(cells, WARP) + WARP // planes % WARP


def _shared_constants(bank: LineFilter, channels_last: bool) -> dict[str, object]:
    return {
        "REACH": bank.reach,
        "BLUR": bank.blur,
        "BLUR_REACH": bank.blur_reach,
        "PADDING": bank.padding,
        "CHANNELS_LAST": channels_last,
    }


class Tiled(NamedTuple):
    program: Program
    tile: tuple[int, int]
    planes: int

    def tiles(self, height: int, width: int) -> int:
        return math.ceil(height / self.tile[0]) * math.ceil(width / self.tile[1])

    def blocks(self, planes: int, height: int, width: int) -> int:
        return math.ceil(planes / self.planes) * self.tiles(height, width)


def filter_program(
    bank: LineFilter, shape: FilterShape, channels_last: bool, room: int, **constants: object
) -> Tiled | None:
    """Return filter.cu for a bank, or None where it is too large for this shape."""
    (patch_h, patch_w), dilation = shape.patch, bank.dilation
    strip = max(WARP // patch_w // dilation, 1) * dilation
    tile_h = _round_up(shape.tile[0], patch_h * dilation)
    tile_w = _round_up(shape.tile[1], patch_w * strip)
    threads = _round_up(shape.planes * (tile_h // patch_h) * (tile_w // patch_w), WARP)
    if bank.taps * patch_h * patch_w > _MOST_UNROLLED_TAPS or threads * shape.blocks > 1024:
        return None

    rows, columns, band = tile_h + 2 * bank.reach, tile_w + 2 * bank.reach, patch_h * dilation

    def cost(layout: tuple[int, int]) -> tuple[int, int]:
        def cell(row: int, column: int) -> int:
            return row * layout[0] + row // band * layout[1] + column

        def corner(patch: int, side: int) -> int:
            return patch // dilation * side * dilation + patch % dilation

        patches = (
            cell(corner(i // strip, patch_h), corner(i % strip, patch_w)) for i in range(WARP)
        )
        blur_rows = (cell(row, 0) for row in range(WARP if bank.blur else 1))
        return _conflicts(patches), _conflicts(blur_rows)

    pitch, skew = min(itertools.product(range(columns, columns + 16), range(WARP)), key=cost)
    plane_cells = _plane_cells(rows * pitch + rows // band * skew, shape.planes)
    down = rows * (columns + 2 * bank.blur_reach | 1) if bank.blur else 0
    shared_bytes = shape.planes * (4 * plane_cells + max(4 * down, plane_cells))
    if shared_bytes > room:
        return None
    once, twice = walk_lines(bank, shape.patch, shape.registers, shape.mirrored)
    source = program(
        "tile.cuh",
        "filter.cu",
        threads=threads,
        shared_bytes=shared_bytes,
        **_shared_constants(bank, channels_last),
        **constants,
        TILE_H=tile_h,
        TILE_W=tile_w,
        PLANES=shape.planes,
        PATCH_H=patch_h,
        PATCH_W=patch_w,
        BOX_BLUR=len(set(bank.blur)) == 1,
        DILATION=dilation,
        STRIP=strip,
        PITCH=pitch,
        SKEW=skew,
        PLANE_CELLS=plane_cells,
        BLOCKS_AN_SM=shape.blocks,
        WALK_ONCE=once,
        WALK_TWICE=twice,
        MIRRORED=shape.mirrored,
    )
    return Tiled(source, (tile_h, tile_w), shape.planes)


def adjoint_program(
    bank: LineFilter, shape: AdjointShape, room: int, **constants: object
) -> Tiled | None:
    """Return adjoint.cu for a bank, or None where it is too large for this shape."""
    (tile_h, tile_w), margin = shape.tile, bank.blur_reach + 2 * bank.reach
    pitch = tile_w + 2 * margin | 1
    plane_cells = _plane_cells((tile_h + 2 * margin) * pitch, shape.planes)
    down = tile_h * (tile_w + 2 * bank.blur_reach) if bank.blur else 0
    shared_bytes = 4 * shape.planes * (plane_cells + down)
    table_bytes = 2 * len(bank.offsets) * _round_up(len(bank.weights), 8)
    if shared_bytes + table_bytes > room:
        return None
    # A cell hears from each sender once, along whichever line weighs most.
    heard = {
        tap: weight
        for line in bank.offsets
        for tap, weight in zip(line, bank.weights[1:], strict=True)
    }
    source = program(
        "tile.cuh",
        "adjoint.cu",
        threads=shape.threads,
        shared_bytes=shared_bytes,
        **_shared_constants(bank, shape.planes > 1),
        **constants,
        TILE_H=tile_h,
        TILE_W=tile_w,
        PLANES=shape.planes,
        PITCH=pitch,
        PLANE_CELLS=plane_cells,
        DIRECTIONS=len(bank.offsets),
        HALF=len(bank.weights) - 1,
        WEIGHTS=bank.weights,
        STEPS=tuple(dy * pitch + dx for line in bank.offsets for dy, dx in line),
        HEADROOM=math.ceil(math.log2(1.01 * (bank.weights[0] + 2 * sum(heard.values())))),
    )
    return Tiled(source, shape.tile, shape.planes)
