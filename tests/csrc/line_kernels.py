"""Runs every line kernel of a backend on one set of inputs."""

import numpy as np
import torch

from fastpalm.kernels.bank import line_filter
from fastpalm.ops.outputs import image_like


def plain(size, directions, dilation, padding="replicate"):
    return line_filter(size, directions, dilation, padding, "gaussian", "none")


PAPER = line_filter(31, 12, 1, "replicate", "gaussian", "mean")
LABELS = line_filter(31, 6, 1, "symmetric", "gaussian", "gaussian")
LFEB = plain(13, 12, 2)

CASES = {
    "one pixel": ((2, 2, 1, 1), PAPER),
    "one row": ((1, 1, 1, 530), LABELS),
    "one column": ((1, 1, 530, 1), LFEB),
    "four tiles with a blur": ((1, 1, 420, 259), PAPER),
    "four tiles with means": ((1, 1, 420, 270), LFEB),
    "mirrored tiles": ((1, 1, 420, 259), line_filter(7, 4, 3, "reflect", "constant", "mean")),
    "many directions": ((1, 1, 40, 300), plain(7, 256, 1, "symmetric")),
    "a long kernel": ((1, 1, 90, 50), plain(255, 3, 1, "reflect")),
    "a wide dilation": ((1, 1, 150, 330), plain(5, 4, 37, "zeros")),
    "the longest walk": ((1, 16, 63, 63), plain(35, 12, 1)),
    "a walk in three phases": ((1, 3, 101, 77), plain(5, 4, 3, "zeros")),
    "whole lines in four tiles": ((1, 2, 290, 272), LFEB),
    "whole lines with a blur": ((2, 1, 37, 48), PAPER),
    "a lane for each plane": ((1, 16, 21, 32), LFEB),
    "a lane for each tiny plane": ((2, 16, 3, 5), plain(9, 5, 4, "reflect")),
    "many channels": ((1, 35, 19, 21), LFEB),
}

LAYOUTS = {
    "contiguous": lambda x: x.contiguous(),
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
    "every other": lambda x: x.repeat_interleave(2, 3)[..., ::2],
    "some channels": lambda x: LAYOUTS["channels-last"](torch.cat([x, x], 1))[:, : x.shape[1]],
}


def inputs(shape, bank, dtype=torch.float32):
    random = torch.Generator().manual_seed(0)
    x, grad = (torch.randn(shape, generator=random).to(dtype) for _ in range(2))
    index = torch.randint(len(bank.offsets), shape, generator=random).to(torch.uint8)
    return x, grad, index


def run_all(backend, bank, x, grad, index):
    keep = -(-x[0, 0].numel() // 10)
    results = {}

    def image(name, dtype=None):
        return results.setdefault(name, image_like(x, dtype).fill_(77))

    def numbers(name):
        return results.setdefault(name, torch.full(x.shape[:2], 77.0))

    backend.filter_max(x, bank, image("largest"), image("index", torch.uint8))
    backend.filter_max(x, bank, image("largest alone"), None)
    backend.filter_at(x, index, bank, image("at"))
    backend.filter_adjoint(grad, index, bank, image("adjoint"))
    backend.binarize(x, keep, image("top"), numbers("top threshold"))
    backend.pcem(x, bank, keep, image("creases"), numbers("crease threshold"))
    if bank.padding == "replicate" and not bank.blur:
        scale = 1 / (1 + torch.arange(x.shape[1]))
        backend.enhance(x, scale, bank, False, image("bright"), None)
        backend.enhance(x, scale, bank, True, image("dark"), image("dark index", torch.uint8))
        backend.enhance_backward(grad, x, scale, index, bank, image("by x"), numbers("by scale"))
    return results


def assert_identical(found, expected):
    for name in expected:
        assert np.array_equal(found[name].float(), expected[name].float()), name
