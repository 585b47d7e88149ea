"""PVTree's four layouts of a palm's main vessels: x across the palm, z from wrist to fingers."""

from typing import NamedTuple

import numpy as np

from fastpalm.synth.arrays import Array

_Point = tuple[float, float]
FEWEST_TERMINALS, MOST_TERMINALS = 70, 90


class Layout(NamedTuple):
    arches: list[list[_Point]]  # each from a root of its own
    branches: list[list[_Point]]  # each from the first node listed at its first point
    fingers: dict[_Point, tuple[_Point, _Point]]
    roi: tuple[float, float, float, float]  # degrees clockwise, shift right, shift down, side


# fmt: off
LAYOUTS = [
    Layout(
        [[(33, -3), (22, 30), (18, 42), (25, 50), (30, 55), (38, 58)],
         [(46, -3), (50, 31), (45, 45), (38, 58)]],
        [[(22, 30), (5, 23)], [(18, 42), (6, 55)], [(25, 50), (15, 66)], [(30, 55), (28, 73)],
         [(38, 58), (47, 72)], [(45, 45), (58, 53)], [(50, 31), (70, 30)]],
        {(6, 55): ((0, 52), (3, 68)), (15, 66): ((7, 71), (20, 76)),
         (28, 73): ((25, 80), (37, 80)), (47, 72): ((41, 80), (58, 76)),
         (58, 53): ((65, 71), (70, 50))},
        (26, -0.8, -2.3, 49),
    ),
    Layout(
        [[(30, -5), (25, 24), (20, 35), (22, 52), (33, 58)],
         [(41, -3), (51, 27), (50, 39), (47, 58)]],
        [[(25, 24), (5, 13)], [(20, 35), (6, 56)], [(22, 52), (18, 68)], [(33, 58), (34, 70)],
         [(47, 58), (48, 70)], [(50, 39), (60, 45)], [(51, 27), (70, 30)]],
        {(6, 56): ((0, 58), (8, 70)), (18, 68): ((13, 72), (23, 76)),
         (34, 70): ((30, 80), (40, 80)), (48, 70): ((47, 80), (60, 76)),
         (60, 45): ((65, 72), (70, 48))},
        (26, -1.8, 3.2, 49),
    ),
    Layout(
        [[(32, -3), (20, 40), (28, 50), (36, 57), (46, 60), (60, 65)], [(42, -3), (45, 25)]],
        [[(20, 40), (5, 57)], [(28, 50), (16, 64)], [(36, 57), (33, 72)], [(46, 60), (50, 72)]],
        {(60, 65): ((65, 72), (70, 48)), (45, 25): ((53, 42), (65, 34)),
         (5, 57): ((0, 56), (4, 64)), (16, 64): ((9, 66), (18, 75)),
         (33, 72): ((26, 77), (36, 80)), (50, 72): ((43, 80), (58, 80))},
        (14, 0.2, -2.7, 45),
    ),
    Layout(
        [[(30, -3), (22, 30)], [(42, -3), (45, 25), (40, 45), (30, 50)]],
        [[(40, 45), (42, 54), (36, 74)], [(22, 30), (0, 38)], [(30, 50), (19, 60)],
         [(30, 50), (20, 70)], [(42, 54), (50, 72)], [(45, 25), (57, 53)]],
        {(19, 60): ((0, 56), (6, 68)), (20, 70): ((10, 72), (25, 75)),
         (36, 74): ((30, 80), (40, 80)), (50, 72): ((48, 80), (60, 75)),
         (57, 53): ((66, 70), (70, 50))},
        (20, -3.1, 2.5, 50),
    ),
]
# fmt: on
MOST_TRUNK_NODES = 27
MOST_NODES = MOST_TRUNK_NODES + 2 * MOST_TERMINALS
_JITTER, _FINGER_JITTER = (3, 5, 7), (1.5, 2, 7)  # in x, z and depth


def _arrays(layout: Layout) -> tuple[Array, Array, Array, Array, int]:
    points: list[_Point] = []
    parents = np.full(MOST_NODES, -1, np.int64)

    def add(path: list[_Point], parent: int) -> None:
        for point in path:
            parents[len(points)], parent = parent, len(points)
            points.append(point)

    for arch in layout.arches:
        add(arch, -1)
    for start, *rest in layout.branches:
        add(rest, points.index(start))
    first_finger = len(points)
    for start, tips in layout.fingers.items():
        for tip in tips:
            add([tip], points.index(start))

    size = len(points)
    nodes = np.zeros((MOST_NODES, 3), np.float32)
    nodes[:size, :2] = points
    jitter = np.zeros((MOST_TRUNK_NODES, 3), np.float32)
    jitter[:first_finger], jitter[first_finger:size] = _JITTER, _FINGER_JITTER
    fed = np.zeros(MOST_NODES, np.int64)
    for node in reversed(range(size)):
        fed[node] = max(fed[parents == node].sum(), 1) * (parents[node] >= 0)
    return nodes, jitter, parents, fed, size


# By layout, with room to grow.
NODES, JITTER, PARENTS, FED, SIZES = map(np.array, zip(*map(_arrays, LAYOUTS), strict=True))
