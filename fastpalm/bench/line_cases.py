"""A line op on random images, beside its peers."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm import ops
from fastpalm.bench.case import Call, Case, Contender, Trial, call_of, worst_error
from fastpalm.bench.line_peers import Function, conv2d, fft, opencv
from fastpalm.bench.shifted_peer import shifts
from fastpalm.kernels.bank import LineFilter, line_filter
from fastpalm.ops.backends import Backend

Op = Literal["pcem", "crease_energy", "lfeb", "line_energy"]


@dataclass(frozen=True, kw_only=True)
class LineCase(Case):
    op: Op
    size: int = 256
    channels: int = 1
    backward: bool = False  # times the forward and the backward together
    channels_last: bool = False
    dtype: torch.dtype = torch.float32
    bank: tuple[int, int, int] = (31, 12, 1)  # kernel size, directions, dilation
    after_convolution: bool = False  # while torch's own threads still spin

    def _ours(self, backend: Backend) -> Function:
        takes_bank = self.op in ("lfeb", "line_energy")
        options = zip(("kernel_size", "directions", "dilation"), self.bank, strict=True)
        return functools.partial(
            getattr(ops, self.op), backend=backend, **(dict(options) if takes_bank else {})
        )

    def _peers(self) -> dict[str, Callable[[str, LineFilter, Tensor], Function]]:
        peers: dict[str, Callable[..., Function]] = {"conv2d": conv2d, "FFT": fft}
        if self.device == "cpu" and not self.backward:
            peers["OpenCV"] = opencv
        for scatter in (False, True) if self.backward else (False,):
            for compiled in (False, True):
                name = f"{'compiled ' * compiled}shifts{' + scatter' * scatter}"
                peers[name] = functools.partial(shifts, compiled=compiled, scatter=scatter)
        if self.device == "cuda" and self.backward and (self.channels_last or self.op != "lfeb"):
            # Here the gather takes minutes to compile. Where that was sat out, the scatter won.
            del peers["compiled shifts"]
        return peers

    def contender_names(self) -> list[str]:
        return [*self.backends(), *self._peers()]

    def trial(self) -> Trial:
        random = torch.Generator(self.device).manual_seed(0)
        shape = (self.batch, self.channels, self.size, self.size)
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        x, grad = (
            draw(shape, generator=random, device=self.device).to(self.dtype, memory_format=layout)
            for draw in (torch.rand, torch.randn)
        )
        scale = torch.linspace(0.5, 1.5, self.channels, device=self.device)
        inputs = [
            t.requires_grad_(self.backward) for t in ([x, scale] if self.op == "lfeb" else [x])
        ]
        bank = line_filter(*self.bank, "replicate", "gaussian", "none")
        bound = functools.partial(call_of, inputs=inputs, grad=grad if self.backward else None)

        def ours(backend: Backend) -> Call:
            return bound(self._ours(backend))

        def theirs(name: str) -> Call:
            return bound(self._peers()[name](self.op, bank, x))

        exact = self.dtype == torch.float32
        contenders = self.our_contenders(ours, 1e-3 if exact else 1e-2) + [
            # Peers may round their sums to TF32 or bfloat16, which changes close calls.
            Contender(
                name,
                functools.partial(theirs, name),
                0.03 if exact else 0.3,
                compiles=name.startswith("compiled"),
            )
            for name in self._peers()
        ]
        expected = functools.cache(ours("reference"))

        def error(_contender: Contender, found: Sequence[Tensor]) -> float:
            return worst_error(found, expected())

        if not self.after_convolution:
            return Trial(contenders, error)
        features, kernels = torch.ones(4, 64, 64, 64), torch.ones(64, 64, 3, 3)
        return Trial(contenders, error, lambda: F.conv2d(features, kernels))
