"""A rasterizer on strokes that are shaped like creases or veins, beside its peers."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from fastpalm import ops
from fastpalm.bench import stroke_peers
from fastpalm.bench.case import Call, Case, Contender, Trial, call_of, worst_error
from fastpalm.ops.backends import Backend

_CHECKED_SIDE = 64  # the reference is too slow to draw more than the middle of two images
PEER_TOLERANCE = 0.4  # they blend overlaps, and OpenCV has whole widths alone
_FAST_PEERS = {"OpenCV": stroke_peers.opencv, "Skia": stroke_peers.skia}
PEERS = {"cpu": _FAST_PEERS | {"Matplotlib": stroke_peers.matplotlib}, "cuda": _FAST_PEERS}


def drawing_peers(control: Tensor, widths: Tensor, size: int) -> list[Contender]:
    """Return the peers, which draw on the CPU and end with a batch on the strokes' device."""
    arrays = [tensor.detach().cpu().numpy() for tensor in (control, widths)]
    peers = PEERS[control.device.type]

    def prepare(name: str) -> Call:
        draw = peers[name](size)
        return lambda: (draw(*arrays).to(control.device),)

    return [Contender(name, functools.partial(prepare, name), PEER_TOLERANCE) for name in peers]


def rasterize(
    control: Tensor, widths: Tensor, size: int, backend: Backend, values: Tensor | None = None
) -> Tensor:
    op = ops.rasterize_segments if control.shape[2] == 2 else ops.rasterize_bezier
    return op(control, widths, size, values, backend=backend)


def middle(size: int) -> slice:
    start = max(size - _CHECKED_SIDE, 0) // 2
    return slice(start, min(start + _CHECKED_SIDE, size))


def reference_middle(
    control: Tensor, widths: Tensor, size: int, values: Tensor | None = None
) -> Tensor:
    """Return the middle of the first and the last image."""
    window = middle(size)
    moved = control[[0, -1]] - window.start
    values = None if values is None else values[[0, -1]]
    return rasterize(moved, widths[[0, -1]], window.stop - window.start, "reference", values)


@dataclass(frozen=True, kw_only=True)
class StrokeCase(Case):
    shape: Literal["curves", "segments"]
    strokes: int
    size: int = 256  # strokes grow with it
    backward: bool = False  # times the forward and the backward together; the peers only draw

    def _strokes(self) -> tuple[Tensor, Tensor]:
        random = torch.Generator().manual_seed(0)

        def uniform(low: float, high: float, *more: int) -> Tensor:
            shape = (self.batch, self.strokes, *more)
            return torch.empty(shape).uniform_(low, high, generator=random)

        heading = torch.view_as_real(torch.exp(1j * uniform(0, 2 * torch.pi)))
        if self.shape == "segments":
            head = uniform(0, 256, 2)
            control, widths = torch.stack([head, head + 5 * heading], 2), uniform(3, 8)
        else:  # three principal creases, then wrinkles
            principal = torch.arange(self.strokes)[:, None] < 3
            centre = torch.where(principal, uniform(96, 160, 2), uniform(32, 224, 2))
            half = heading * torch.where(principal, uniform(70, 110, 1), uniform(13, 64, 1))
            bend = torch.where(principal, uniform(0.1, 0.4, 1), uniform(-1.2, 1.2, 1))
            aside = bend * half.flip(2) * torch.tensor([-1, 1])
            control = torch.stack([centre - half, centre + aside, centre + half], 2)
            widths = torch.where(principal[:, 0], uniform(4.8, 5.6), uniform(1.25, 1.5))
        control, widths = ((x * self.size / 256).to(self.device) for x in (control, widths))
        return control, widths

    def contender_names(self) -> list[str]:
        return [*self.backends(), *PEERS[self.device]]

    def trial(self) -> Trial:
        control, widths = inputs = [t.requires_grad_(self.backward) for t in self._strokes()]
        window = middle(self.size)
        # Zero where it is not checked, which saves a backend nothing.
        grad = control.new_zeros(self.batch if self.backward else 1, 1, self.size, self.size)
        seen = grad[..., window, window]
        seen += torch.linspace(-1, 2, seen.shape[3], device=self.device)

        def ours(backend: Backend) -> Call:
            draw = functools.partial(rasterize, size=self.size, backend=backend)
            return call_of(draw, inputs, grad if self.backward else None)

        @functools.cache
        def expected() -> list[Tensor]:
            image = reference_middle(control, widths, self.size)
            grads = torch.autograd.grad(image, inputs, seen[[0, -1]]) if self.backward else ()
            # A batch of one is both the first image and the last, and so gets its gradient twice.
            return [image, *(g[[0, -1]] / (2 if self.batch == 1 else 1) for g in grads)]

        def error(_contender: Contender, found: Sequence[Tensor]) -> float:
            parts = [part[[0, -1]] for part in (found[0][..., window, window], *found[1:])]
            return worst_error(parts, expected()[: len(parts)])  # the peers have no gradients

        backends = self.our_contenders(ours, 2e-2 if self.backward else 1e-3)
        return Trial(backends + drawing_peers(control, widths, self.size), error)
