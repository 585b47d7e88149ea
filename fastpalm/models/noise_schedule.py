"""The forward process of a diffusion model, and the posterior of one of its steps."""

from typing import Literal

import torch
from diffusers import DDPMScheduler
from torch import Tensor, nn

Schedule = Literal["cosine", "linear"]
Prediction = Literal["noise", "velocity"]

STEPS = 1000
_DIFFUSERS_NAMES = {"cosine": "squaredcos_cap_v2", "linear": "linear"}


class NoiseSchedule(nn.Module):
    """Tables by step, shaped so that `table[t]` broadcasts over images. Step 0 is the cleanest."""

    signal: Tensor  # the root of alpha bar
    spread: Tensor  # the root of 1 - alpha bar
    clean_weight: Tensor  # of the clean image in the posterior's mean
    log_beta: Tensor
    log_posterior: Tensor  # the posterior's log variance

    def __init__(self, schedule: Schedule, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
        self.betas = DDPMScheduler(STEPS, beta_schedule=_DIFFUSERS_NAMES[schedule]).betas.tolist()
        betas = torch.tensor(self.betas, dtype=torch.float64)
        kept = (1 - betas).cumprod(0)
        self._kept: list[float] = [1.0, *kept.tolist()]  # alpha bar from step -1, on the host
        before = kept / (1 - betas)
        posterior = betas * (1 - before) / (1 - kept)
        posterior[0] = posterior[1]  # which is 0, and has no logarithm
        tables = {
            "signal": kept.sqrt(),
            "spread": (1 - kept).sqrt(),
            "clean_weight": betas * before.sqrt() / (1 - kept),
            "log_beta": betas.log(),
            "log_posterior": posterior.log(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table.float().view(-1, 1, 1, 1), persistent=False)

    def beta(self, start: int, end: int) -> float:
        """Return the beta of a stride down from `start` to `end`, where -1 is the clean image."""
        return 1 - self._kept[start + 1] / self._kept[end + 1]

    def noised(self, clean: Tensor, noise: Tensor, t: Tensor) -> Tensor:
        return self.signal[t] * clean + self.spread[t] * noise

    def target(self, clean: Tensor, noise: Tensor, t: Tensor) -> Tensor:
        """Return what the network should predict."""
        if self.prediction == "noise":
            return noise
        return self.signal[t] * noise - self.spread[t] * clean

    def denoised(self, noisy: Tensor, predicted: Tensor, t: Tensor | int) -> Tensor:
        """Return the clean image that a prediction implies."""
        if self.prediction == "noise":
            return (noisy - self.spread[t] * predicted) / self.signal[t]
        return self.signal[t] * noisy - self.spread[t] * predicted

    def log_variance(self, v: Tensor, t: Tensor | int) -> Tensor:
        """Run from the posterior's log variance to log beta, as v goes from -1 to 1."""
        return torch.lerp(self.log_posterior[t], self.log_beta[t], (v + 1) / 2)
