"""The variational part of Improved DDPM's hybrid loss (Nichol and Dhariwal, 2021)."""

import math

import torch
from torch import Tensor

from fastpalm.models.noise_schedule import NoiseSchedule

_HALF_A_LEVEL = 1 / 255  # of 256 levels on [-1, 1]
_RAREST = 1e-12


def _last_step_nats(clean: Tensor, error: Tensor, log_variance: Tensor, clipped: bool) -> Tensor:
    """Return -log of a Gaussian's mass on each value's level. Clipped ends take the tails."""
    scale = (-0.5 * log_variance).exp()
    above = torch.special.ndtr((error + _HALF_A_LEVEL) * scale)
    below = torch.special.ndtr((error - _HALF_A_LEVEL) * scale)
    if clipped:
        above, below = above.where(clean < 0.999, 1), below.where(clean > -0.999, 0)
    nats: Tensor = -(above - below).clamp(min=_RAREST).log()
    return nats


def variational_bits(
    schedule: NoiseSchedule, clean: Tensor, guess: Tensor, v: Tensor, t: Tensor, clipped: bool
) -> Tensor:
    """Return step t's term of the bound, in bits a value, for a guess at the clean image.

    Only v gets a gradient. `clipped` says that the images are pixels, which end at -1 and 1.
    """
    error = schedule.clean_weight[t] * (clean - guess.detach())  # between the two means
    log_variance = schedule.log_variance(v, t)
    excess = schedule.log_posterior[t] - log_variance
    divergence = 0.5 * (torch.expm1(excess) - excess + error.square() * (-log_variance).exp())
    last = _last_step_nats(clean, error, log_variance, clipped)
    return torch.where(t.view(-1, 1, 1, 1) > 0, divergence, last).mean() / math.log(2)
