"""Muon (Jordan and others, 2024), for convolutions and vectors too, which torch's does not take."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_ADAMS_SIZE = 0.2  # the RMS of a usual step of Adam, so that its rates and decays carry over


def orthogonalized(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values brought near 1, by Newton-Schulz rounds."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = _QUINTIC
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.SGD):
    """Plain SGD, with each gradient replaced by its orthogonalized Nesterov momentum."""

    def __init__(self, weights: Iterable[Tensor], rate: float, decay: float) -> None:
        super().__init__(weights, rate, weight_decay=decay)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if (gradient := weight.grad) is None:
                    continue
                if "momentum" not in (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                matrix = orthogonalized(ahead.reshape(len(ahead), -1))
                gradient.copy_(matrix.reshape_as(weight)).mul_(
                    _ADAMS_SIZE * max(matrix.shape) ** 0.5
                )
        return super().step(closure)
