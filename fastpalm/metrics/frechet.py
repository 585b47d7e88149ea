"""The Fréchet distance between two sets of features, each taken as a Gaussian."""

import math

import torch
from torch import Tensor


def _mean_and_root(name: str, features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean, and R (at most D, D) such that R^T R is the covariance."""
    if features.ndim != 2 or len(features) < 2:
        raise ValueError(f"{name} must have shape (N, D), N > 1, got {tuple(features.shape)}")
    if not features.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity")
    rows = features.detach().to("cpu", torch.float64, copy=True)
    rows -= (mean := rows.mean(0))
    root = torch.linalg.qr(rows, mode="r").R if len(rows) > rows.shape[1] else rows
    return mean, root / math.sqrt(len(rows) - 1)


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Return the squared distance of (A, D) and (B, D) features, as FID is defined.

    It shrinks as the sets grow, so compare only figures of the same counts.
    """
    mean, root = _mean_and_root("first", first)
    other_mean, other_root = _mean_and_root("second", second)
    if len(mean) != len(other_mean):
        raise ValueError(f"features must be equally wide, got {len(mean)} and {len(other_mean)}")
    # The trace of the root of the covariances' product, with no matrix root to go wrong.
    shared = torch.linalg.matrix_norm(root @ other_root.T, "nuc")
    apart = sum(x.square().sum() for x in (mean - other_mean, root, other_root))
    return max(float(apart - 2 * shared), 0.0)
