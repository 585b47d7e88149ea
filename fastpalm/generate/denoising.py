"""The reverse process: from noise to a clean image, in all 1,000 steps or in a few."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from diffusers import DPMSolverMultistepScheduler
from torch import Tensor

from fastpalm.generate.noise import Noise
from fastpalm.models.diffusion import Denoiser
from fastpalm.models.noise_schedule import STEPS, NoiseSchedule

Sampler = Literal["ancestral", "dpm-solver"]
Spacing = Literal["even", "square"]
Network = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

# The first-order stochastic solver's mean is the ancestral one. DDPMScheduler's is too, but it
# draws its own noise, which could be neither keyed nor shared.
_SOLVERS = {
    "ancestral": {"algorithm_type": "sde-dpmsolver++", "solver_order": 1},
    "dpm-solver": {"algorithm_type": "dpmsolver++", "solver_order": 2},
}


def timesteps(count: int, whitened: bool, spacing: Spacing) -> list[int]:
    """Return the steps to take, falling. A palm's faint lines rise out of the last few alone."""
    if spacing == "square":
        times = np.arange(count)[::-1] + (STEPS - count) * np.linspace(1, 0, count) ** 2
        return [round(t) for t in times]
    # Pixels need a step at 0 to end clean, where whitened images gain nothing.
    last = STEPS / count - 1 if whitened else 0
    return [round(t) for t in np.linspace(STEPS - 1, last, count)]


def shared_part(schedule: NoiseSchedule, start: int, end: int, share: int) -> float:
    """Return how much of a stride's noise variance the original steps below `share` stand for."""
    middle = min(max(share - 1, end), start)
    return schedule.beta(middle, end) / schedule.beta(start, end)


def stride_variance(schedule: NoiseSchedule, v: Tensor, start: int, end: int) -> Tensor:
    """Return the variance of a stride: for a single step, that which the network predicts.

    Its place between the bounds tells how unsure the clean image is, and that holds for any stride
    if the place is taken on a linear scale (Bao et al., Analytic-DPM, 2022).
    """

    def posterior_over_beta(to: int) -> float:
        return schedule.beta(to, -1) / schedule.beta(start, -1)

    gap = -math.log(posterior_over_beta(start - 1))
    place = torch.expm1((v + 1) * (gap / 2)) / math.expm1(gap)
    least = posterior_over_beta(end)
    return (place * (1 - least) + least).clamp_(min=0) * schedule.beta(start, end)


def denoise(
    model: Denoiser,
    network: Network,
    own: Noise,
    shared: Noise,
    *,
    sampler: Sampler,
    steps: int,
    spacing: Spacing,
    share: int,
) -> Tensor:
    """Return clean images to `decode`. `network(noisy, t)` is the model, given its conditions."""
    spec, schedule = model.spec, model.schedule
    shape = spec.channels, spec.size, spec.size

    def noise(step: int, part: float) -> Tensor:
        if part in (0, 1):
            return (shared if part else own).normal(*shape, step=step)
        return math.sqrt(part) * noise(step, 1) + math.sqrt(1 - part) * noise(step, 0)

    times = timesteps(steps, spec.whiten, spacing)
    scheduler = DPMSolverMultistepScheduler(
        trained_betas=schedule.betas, prediction_type="sample", **_SOLVERS[sampler]
    )
    scheduler.set_timesteps(timesteps=times)
    ancestral = sampler == "ancestral"
    # The first noise is all that a deterministic sampler has, so it stands for every step.
    noisy = noise(STEPS, 0 if ancestral else shared_part(schedule, STEPS - 1, -1, share))
    none = noisy.new_zeros(())
    for start, end in zip(times, [*times[1:], -1], strict=True):
        predicted, v = network(noisy, noisy.new_full(noisy.shape[:1], start, dtype=torch.int64))
        clean = schedule.denoised(noisy, predicted, start)
        clean = clean if spec.whiten else clean.clamp(-1, 1)
        noisy = scheduler.step(clean, start, noisy, variance_noise=none).prev_sample
        if ancestral and start > 0:
            deviation = stride_variance(schedule, v, start, end).sqrt_()
            noisy.addcmul_(deviation, noise(start, shared_part(schedule, start, end, share)))
    return noisy
