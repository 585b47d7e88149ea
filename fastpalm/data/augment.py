"""Changes a recognizer's batch of grey images on its device. Nothing is ever mirrored."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.data.warping import warped

Augmentation = Literal["paper", "poses", "none"]

_DRAWS, _QUARTERS = 4, 4
# The most that one draw does: shifts are of a side that runs from -1 to 1, and turns in radians.
CHANGES = {
    "nothing": 0.0,
    "shear x": 0.04,
    "shear y": 0.04,
    "shift x": 0.12,
    "shift y": 0.12,
    "turn": math.radians(4),
    "brightness": 0.12,
    "colour": 0.0,  # leaves grey as it is
    "contrast": 0.12,
    "sharpness": 0.12,
    "posterise": 1.0,
    "autocontrast": 1.0,
}
_ENLARGED = 1.1
_SMOOTH = 9 / 13  # the share of a 3x3 mean in Pillow's smoothing, which sharpness moves away from
_STRETCH, _SHIFT = 0.018, 0.048  # the deviations of a pose


def drawn_amounts(count: int, device: torch.device) -> dict[str, Tensor]:
    """Return, by change, the sum of each image's four draws. Those that have no sign count up."""
    kinds = torch.randint(len(CHANGES), (count, _DRAWS), device=device)
    quarters = torch.randint(1, _QUARTERS + 1, kinds.shape, device=device) / _QUARTERS
    signs = torch.randint(2, kinds.shape, device=device) * 2 - 1
    signed = torch.where(kinds < list(CHANGES).index("posterise"), quarters * signs, quarters)
    sums = signed.new_zeros(count, len(CHANGES)).scatter_add_(1, kinds, signed)
    return {name: sums[:, at] * most for at, (name, most) in enumerate(CHANGES.items())}


def recoloured(images: Tensor, amounts: dict[str, Tensor]) -> Tensor:
    """Apply the changes of tone to (N, 1, H, W) in [0, 1]."""
    by = {name: amount[:, None, None, None] for name, amount in amounts.items()}
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    stretched = (by["autocontrast"] > 0) & (high > low)
    images = torch.where(stretched, (images - low) / (high - low), images)
    images = torch.where(by["posterise"] > 0, (images * 127.5 + 0.25).floor_() / 127.5, images)
    smooth = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images.lerp(smooth, -_SMOOTH * by["sharpness"])
    images = images.lerp(images.mean((2, 3), keepdim=True), -by["contrast"])
    return images.mul_(1 + by["brightness"]).clamp_(0, 1)


def moved(images: Tensor, amounts: dict[str, Tensor], crop: Tensor) -> Tensor:
    """Shear, shift, turn, enlarge and crop in one resampling. `crop` is (N, 2), from -1 to 1."""
    cos, sin = amounts["turn"].cos(), amounts["turn"].sin()
    linear = torch.stack([cos, amounts["shear x"] - sin, amounts["shear y"] + sin, cos], 1)
    shift = torch.stack([amounts["shift x"], amounts["shift y"]], 1) + crop * (1 - 1 / _ENLARGED)
    matrices = torch.cat([linear.view(-1, 2, 2) / _ENLARGED, shift[..., None]], 2)
    return warped(images, matrices, "reflection")


def augmented(images: Tensor, kind: Augmentation) -> Tensor:
    """Return (N, 1, H, W) in [0, 1], changed at random by torch's default generator."""
    count, device = len(images), images.device
    if kind == "paper":
        amounts = drawn_amounts(count, device)
        crop = torch.rand(count, 2, device=device) * 2 - 1
        return moved(recoloured(images, amounts), amounts, crop)
    if kind == "poses":
        matrices = torch.randn(count, 2, 3, device=device)
        matrices[..., :2] *= _STRETCH
        matrices[..., 2] *= _SHIFT
        return warped(images, matrices + torch.eye(2, 3, device=device), "reflection")
    return images
