"""What a timed case is: one job, done by our backends and by their peers."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import torch
from torch import Tensor

from fastpalm.ops import cpu
from fastpalm.ops.backends import Backend, faster_backends

Call = Callable[[], Sequence[Tensor]]


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[], Call]  # raises ImportError where an optional peer is missing
    tolerance: float  # the largest `Trial.error` at which it still does the same job
    ours: bool = False
    compiles: bool = False


@dataclass(frozen=True)
class Trial:
    """A case's data on a device, and all who will work on it."""

    contenders: Sequence[Contender]
    error: Callable[[Contender, Sequence[Tensor]], float]
    before_each: Callable[[], object] = lambda: None  # not timed
    batch: int | None = None  # where a preset decides it, and not the case


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    batch: int
    device: str = "cpu"
    threads: int = 1
    instructions: str | None = None  # holds our C++ core to one instruction set, but not the peers
    h100_floor: float | None = None  # seconds a call, from the data sheet

    def trial(self) -> Trial:
        raise NotImplementedError

    def contender_names(self) -> list[str]:
        """Return the names in `trial`, without making its data."""
        raise NotImplementedError

    def backends(self) -> list[Backend]:
        return list(faster_backends(torch.device(self.device)))  # type: ignore[arg-type]

    def our_contenders(
        self, prepare: Callable[[Backend], Call], tolerance: float
    ) -> list[Contender]:
        return [
            Contender(name, functools.partial(prepare, name), tolerance, ours=True, compiles=True)
            for name in self.backends()
        ]

    @contextlib.contextmanager
    def conditions(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            torch.set_num_threads(self.threads)
            cv2.setNumThreads(self.threads)
            if self.instructions:
                undo.enter_context(cpu.use_instruction_set(self.instructions))
            yield


def relative_error(found: Tensor, expected: Tensor) -> float:
    """Return a summed difference over a summed magnitude, which a few flipped ties leave low."""
    expected = expected.detach().float()
    return float((found.detach().float() - expected).abs().sum() / expected.abs().sum())


def worst_error(found: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    errors = [relative_error(*pair) for pair in zip(found, expected, strict=True)]
    return float(torch.tensor(errors).max())  # which keeps a NaN


def call_of(function: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor | None) -> Call:
    """Return a call that gives the result, and with its `grad`, the gradients of the inputs too."""

    def call() -> Sequence[Tensor]:
        out = function(*inputs)
        return (out,) if grad is None else (out, *torch.autograd.grad(out, inputs, grad))

    return call
