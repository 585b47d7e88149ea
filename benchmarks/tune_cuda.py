"""Times candidate tile shapes of the CUDA line kernels, for choosing those in shapes.py.

Times are the GPU's alone, from replays of a CUDA graph.
"""

import argparse
import itertools
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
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
    """Yield (input, job, shape). Each job's first shape, None, is the one that shapes.py picks."""
    for name, job in itertools.product(INPUTS, ("forward", "indexed", "adjoint")):
        yield name, job, None
    for tile, patch, registers, blocks, mirrored in [
        ((32, 64), (2, 4), 48, 3, False),
        ((32, 64), (2, 4), 48, 3, True),
        ((64, 64), (4, 4), 56, 2, False),
        ((64, 64), (4, 4), 56, 2, True),
        ((64, 64), (4, 4), 40, 2, True),
        ((32, 64), (4, 4), 56, 4, True),
        ((128, 64), (4, 4), 56, 1, True),
    ]:
        for name in ("creases", "lfeb-features"):
            yield name, "forward", FilterShape(tile, 1, patch, registers, blocks, mirrored)
    for tile, threads in [((64, 64), 512), ((86, 128), 512), ((86, 86), 1024)]:
        yield "creases", "adjoint", AdjointShape(tile, 1, threads)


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
    with mock.patch.object(shapes, chooser, return_value=[shape]) if shape else nullcontext():
        call()
        return graph_seconds(call) if timed else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8, help="shapes compiled at once")
    workers = parser.parse_args().workers
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(measure, candidates()))
    for candidate in candidates():
        print(*candidate, f"{measure(candidate, timed=True) * 1e6:.1f} µs")
