"""Replays a step as a CUDA graph: at small batches, launches cost more than their work."""

import gc
import warnings
from collections.abc import Callable

import torch

from fastpalm.train.recipe import Tensors

_WARM_UP = 3  # real steps, which compile, choose algorithms and make the optimizers' state


class Replay:
    def __init__(self, step: Callable[[Tensors], Tensors]) -> None:
        self._step, self._calls = step, 0
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: Tensors = {}
        self._outputs: Tensors = {}

    def __call__(self, batch: Tensors) -> Tensors:
        """Take the step. The next call overwrites what this one returns."""
        self._calls += 1
        if self._calls in (1, _WARM_UP + 1):
            # An earlier run's graph holds its memory, and would break a recording that freed it.
            gc.collect()
        if not self._inputs:
            self._inputs = {name: torch.empty_like(tensor) for name, tensor in batch.items()}
        for name, tensor in batch.items():
            self._inputs[name].copy_(tensor)
        if self._calls <= _WARM_UP:
            # Autograd ties a weight to the stream that first used it, so this is the recording's.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*capturable=True")  # it soon will be captured
                losses = self._step(self._inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return losses
        if not self._outputs:
            with torch.cuda.graph(self._graph, stream=self._stream):  # records, and runs nothing
                self._outputs = self._step(self._inputs)
        self._graph.replay()
        return self._outputs
