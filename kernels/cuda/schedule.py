"""Writes a thread's walk along every line as straight-line CUDA.

Loops over constant tables would say the same, but take the compiler many minutes to unroll.
"""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable

from fastpalm.kernels.bank import LineFilter

Cell = tuple[int, int]  # (row, column) from the corner of the patch's halo


class _Registers:
    """The taps that a thread holds. When full, it drops the one that it needs again last."""

    def __init__(self, reads: list[Cell], capacity: int, code: list[str]) -> None:
        self._needed_at: dict[Cell, deque[int]] = defaultdict(deque)
        for time, cell in enumerate(reads):
            self._needed_at[cell].append(time)
        self._next_need: dict[Cell, float] = {}
        self._names: dict[Cell, str] = {}
        self._capacity, self._code = capacity, code

    def read(self, cell: Cell) -> str:
        needs = self._needed_at[cell]
        time = needs.popleft()
        if cell not in self._next_need:
            if len(self._next_need) == self._capacity:
                del self._next_need[max(self._next_need, key=self._next_need.__getitem__)]
            self._names[cell] = f"v{time}"
            self._code.append(f"const float v{time} = TAP({cell[0]}, {cell[1]});")
        self._next_need[cell] = needs[0] if needs else math.inf
        return self._names[cell]


def _walk(bank: LineFilter, directions: Iterable[int], patch: Cell, registers: int) -> list[str]:
    pixels = [
        (bank.reach + row * bank.dilation, bank.reach + column * bank.dilation)
        for row, column in itertools.product(*map(range, patch))
    ]
    steps = []  # (direction, t, pixel, the cells that it adds)
    for k in directions:
        for t, (dy, dx) in enumerate([(0, 0), *bank.offsets[k]]):
            for pixel, (y, x) in enumerate(pixels):
                steps.append((k, t, pixel, [(y + dy, x + dx), (y - dy, x - dx)] if t else [(y, x)]))

    code: list[str] = []
    held = _Registers([cell for *_, cells in steps for cell in cells], registers, code)
    for k, t, pixel, cells in steps:
        taps, total = " + ".join([held.read(cell) for cell in cells]), f"s{k}_{pixel}"
        weight = f"{bank.weights[t].hex()}f"
        if t:
            code.append(f"{total} = fmaf({weight}, {taps}, {total});")
        else:
            code.append(f"float {total} = {weight} * {taps};")
        if t == len(bank.weights) - 1:
            code.append(f"winners.offer({pixel}, {k}, {total});")
    return code


def walk_lines(bank: LineFilter, patch: Cell, registers: int, mirrored: bool) -> tuple[str, str]:
    """Return code that offers each direction's response at each pixel of a patch to `winners`.

    The first part runs once. If `mirrored`, the second runs upright for directions k and upside
    down for their mirror images D - k, which nearly halves the code but disturbs the order.
    """
    count = len(bank.offsets)
    twice = range(1, (count + 1) // 2) if mirrored else range(0)
    once = (k for k in range(count) if k not in twice and count - k not in twice)
    first, second = (" \\\n".join(_walk(bank, part, patch, registers)) for part in (once, twice))
    return first, second
