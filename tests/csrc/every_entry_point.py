"""Calls each function of the core on awkward input, for the sanitizers. Prints the core's path."""

import itertools

import torch

from fastpalm import ops, synth
from fastpalm.ops import cpu
from fastpalm.ops.cpu.loader import core
from fastpalm.ops.norms import normed_silu
from fastpalm.synth.paper import on_paper
from tests.csrc.line_kernels import CASES, LABELS, LAYOUTS, LFEB, PAPER, inputs, run_all


def lines():
    for shape, bank in CASES.values():
        run_all(cpu, bank, *inputs(shape, bank))
    shapes = (1, 3, 2, 17), (1, 17, 3, 31), (2, 1, 33, 15), (1, 3, 1, 259)
    dtypes = torch.float32, torch.float16, torch.bfloat16
    banks = itertools.cycle([LFEB, PAPER, LFEB, LABELS, LFEB])
    for shape, dtype, layout in itertools.product(shapes, dtypes, LAYOUTS.values()):
        bank = next(banks)
        x, grad, index = map(layout, inputs(shape, bank, dtype))
        x[0, 0, 0, 0], grad[0, 0, 0, 0], index[0, 0, 0, 0] = torch.nan, torch.inf, 255
        run_all(cpu, bank, x, grad, index)
        if dtype == torch.float32:
            ops.pcem(index, backend="cpu")


def strokes():
    random = torch.Generator().manual_seed(0)
    sizes, spreads = [(1, 1), (3, 130), (67, 17)], [0, 50, 1e4, 1e30]
    for size, spread, points in itertools.product(sizes, spreads, [2, 3, 4]):
        control = spread * torch.randn(3, 5, points, 2, generator=random)
        control[2, 0, 0, 0] = torch.nan
        widths = torch.tensor([0, 0.3, 2, 9, spread]).repeat(3, 1)
        values = torch.randn(3, 5, generator=random) if points % 2 else None
        draw = ops.rasterize_segments if points == 2 else ops.rasterize_bezier
        draw(control.requires_grad_(), widths, size, values, backend="cpu").sum().backward()


def patterns():
    for ids, size in ([0], 1), ([7, 2**31 - 1, 7], 37):
        samples = range(len(ids))
        synth.crease_patterns(ids, samples, size=size)
        synth.crease_patterns(ids, samples, size=size, family="polynomial")
        synth.vein_patterns(ids, samples, size=size)
    for size, blur in itertools.product([(1, 1), (2, 33), (47, 15)], [1.5, 3, 40]):
        on_paper(torch.rand(2, 1, *size), torch.tensor([False, True]), blur)


def norms():
    shapes = (1, 16, 1, 1), (3, 48, 5, 7)
    for shape, dtype in itertools.product(shapes, [torch.float32, torch.bfloat16]):
        x = torch.randn(shape, dtype=dtype, requires_grad=True)
        normed_silu(x, torch.nn.GroupNorm(8, shape[1])).sum().backward()


def main():
    module = core()
    names = [name for name in dir(module) if name[0] != "_" and name != "source_digest"]
    called = set()

    def noting(name, function):
        return lambda *args: (called.add(name), function(*args))[1]

    for name in names:
        setattr(module, name, noting(name, getattr(module, name)))
    torch.set_num_threads(2)
    for name in cpu.instruction_sets():
        with cpu.use_instruction_set(name):
            lines(), strokes(), patterns(), norms()
    assert called == set(names), f"never called: {set(names) - called}"
    print(module.__file__)


if __name__ == "__main__":
    main()
