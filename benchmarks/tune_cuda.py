"""Times candidate tile shapes of the CUDA line kernels, for choosing those in shapes.py.

Times are the GPU's alone, from replays of a CUDA graph.
"""

import argparse
import itertools
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import torch
import torch.nn.functional as F

from fastpalm.kernels import cuda
from fastpalm.kernels.bank import line_filter
from fastpalm.kernels.cuda import filters, shapes
from fastpalm.kernels.cuda.tiling import AdjointShape, FilterShape

CREASES = line_filter(31, 12, 1, "replicate", "gaussian", "mean")
LFEB = line_filter(13, 12, 2, "replicate", "gaussian", "none")
INPUTS = {  # bank, shape, channels-last
    "creases": (CREASES, (256, 1, 256, 256), False),
    "creases-batch1": (CREASES, (1, 1, 256, 256), False),
    "lfeb-image": (LFEB, (128, 3, 224, 224), False),
    "lfeb-image-last": (LFEB, (128, 3, 224, 224), True),
    "lfeb-features": (LFEB, (128, 64, 64, 64), False),
    "lfeb-features-last": (LFEB, (128, 64, 64, 64), True),
}


def candidates():
    for tile, patch, registers, blocks in [
        ((64, 64), (4, 4), 64, 2),
        ((64, 64), (4, 4), 48, 2),
        ((64, 64), (2, 4), 64, 2),
        ((64, 64), (2, 4), 40, 2),
        ((64, 64), (4, 2), 40, 2),
        ((32, 64), (2, 4), 56, 3),
        ((128, 64), (4, 4), 64, 1),
        ((128, 128), (4, 4), 32, 1),
        ((128, 64), (2, 4), 40, 1),
    ]:
        for job in ("forward", "indexed"):
            yield "creases", job, FilterShape(tile, 1, patch, 1, registers, blocks)
    yield "creases", "forward", FilterShape((64, 64), 1, (4, 4), 2, 48, 2)
    for tile, patch in [
        ((16, 32), (2, 2)),
        ((16, 32), (1, 2)),
        ((16, 32), (1, 1)),
        ((32, 32), (2, 2)),
    ]:
        yield "creases-batch1", "indexed", FilterShape(tile, 1, patch, blocks=1)
    for name, job in itertools.product(list(INPUTS)[2:], ("forward", "indexed")):
        tiles = {
            "lfeb-image-last": [((64, 64), 1), ((32, 32), 3)],
            "lfeb-features-last": [
                ((32, 32), 4),
                ((32, 32), 8),
                ((64, 64), 2),
                ((32, 64), 4),
                ((64, 64), 4),
            ],
        }.get(name, [((64, 64), 1), ((32, 64), 1), ((56, 32), 1)])
        for (tile, planes), (registers, threads) in itertools.product(
            tiles, [(64, 512), (40, 768), (32, 1024)]
        ):
            blocks = max(threads // (planes * tile[0] * tile[1] // 16), 1)
            yield name, job, FilterShape(tile, planes, (4, 4), 1, registers, blocks)
    for name in INPUTS:
        if name == "creases-batch1":
            tiles = [((32, 32), 1, 512), ((32, 32), 1, 1024), ((16, 32), 1, 1024)]
        elif name == "lfeb-features-last":
            tiles = [
                ((32, 32), 4, 512),
                ((32, 32), 4, 1024),
                ((32, 32), 8, 1024),
                ((64, 64), 2, 512),
                ((64, 64), 4, 1024),
            ]
        else:
            tiles = [
                ((64, 64), 1, 256),
                ((64, 64), 1, 512),
                ((64, 128), 1, 1024),
                ((128, 128), 1, 1024),
                ((112, 112), 1, 1024),
            ]
        yield from ((name, "adjoint", AdjointShape(*tile)) for tile in tiles)


def graph_seconds(call, calls=5):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    times = []
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / calls)
    return statistics.median(times)


def measure(candidate, timed=False):
    name, job, shape = candidate
    bank, size, last = INPUTS[name]
    layout = torch.channels_last if last else torch.contiguous_format
    x = F.avg_pool2d(torch.rand(size, device="cuda"), 3, 1, 1).contiguous(memory_format=layout)
    out, index = torch.empty_like(x), torch.empty_like(x, dtype=torch.uint8)
    scale, by_plane = x.new_ones(size[1]), x.new_empty(size[:2])

    def forward(index):
        if bank is LFEB:
            return cuda.enhance(x, scale, bank, False, out, index)
        return cuda.filter_max(x, bank, out, index)

    def adjoint():
        if bank is LFEB:
            return cuda.enhance_backward(x, x, scale, index, bank, out, by_plane)
        return cuda.filter_adjoint(x, index, bank, out)

    call = {
        "forward": lambda: forward(None),
        "indexed": lambda: forward(index),
        "adjoint": adjoint,
    }[job]
    filters._filter_plan.cache_clear()
    filters._adjoint_plan.cache_clear()
    if job == "adjoint":
        forward(index)
    chooser = "adjoint_shapes" if job == "adjoint" else "filter_shapes"
    with mock.patch.object(shapes, chooser, return_value=[shape]):
        call()
        return graph_seconds(call) if timed else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8, help="shapes compiled at once")
    workers = parser.parse_args().workers
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(measure, candidates()))
    for candidate in candidates():
        print(*candidate[:2], tuple(candidate[2]), f"{measure(candidate, timed=True) * 1e6:.1f} µs")
