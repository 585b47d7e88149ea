"""The losses of PCE-Palm and VPEM. Equation numbers are PCE-Palm's."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.models.pce_images import Labels, crease_masks, for_pcem
from fastpalm.ops import crease_energy


def least_squares(scores: Sequence[Tensor], target: float) -> Tensor:
    """LSGAN: the mean squared error against 1 (real) or 0 (fake), summed over the scales."""
    return torch.stack([(score - target).square().mean() for score in scores]).sum()


def telling_apart(scores: Sequence[Tensor]) -> Tensor:
    """A discriminator's LSGAN loss on a batch whose first half is real."""
    real, fake = zip(*(score.chunk(2) for score in scores), strict=True)
    return least_squares(real, 1) + least_squares(fake, 0)


def patch_nce(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """Eq. 3 as a mean. Both are (N, patches, features): a query's negatives are its image's."""
    logits = (queries @ keys.detach().mT).float() / temperature
    return -logits.log_softmax(2).diagonal(dim1=1, dim2=2).mean()


def kl_from_normal(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 5, summed over z and averaged over the batch."""
    return -0.5 * (1 + log_variance - log_variance.exp() - mean.square()).sum(1).mean()


def mask_cycle(palms: Tensor, masks: Tensor, labels: Labels) -> Tensor:
    """Eq. 6 as a mean, between the palms' own crease masks and those they were drawn from."""
    return F.l1_loss(crease_masks(palms, labels), masks)


def soft_cycle(palms: Tensor, masks: Tensor) -> Tensor:
    """The release's cycle loss, on the energy of palms in [-1, 1] before any threshold."""
    grey = for_pcem(palms) / 2 + 0.5
    energy = crease_energy(grey, preset="release-loss").clamp(1e-4, 1)
    return 2 * F.l1_loss(energy / energy.detach().amax((2, 3), keepdim=True), masks)
