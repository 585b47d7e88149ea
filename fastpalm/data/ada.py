"""Differentiable augmentation of what a discriminator sees (Karras et al., 2020)."""

import math

import torch
from torch import Tensor, nn

from fastpalm.data.warping import warped
from fastpalm.ops.checks import check_range

_TARGET = 0.6  # of the mean sign of the real images' scores
_STEPS_A_MOVE = 4
_IMAGES_TO_FULL = 500_000  # that p takes from 0 to 1

# What each image draws, by column. The last `_NORMALS` are normal, and the others uniform.
_MIRROR, _QUARTERS, _JUMP_X, _JUMP_Y, _INVERT, _TURN, _HUE = range(7)
_SHIFT_X, _SHIFT_Y, _BRIGHTNESS, _ZOOM, _ASPECT, _CONTRAST, _SATURATION = range(7, 14)
_NORMALS = 7
_SCALES = (2, 4, 1, 1, 2, math.tau, math.tau, 0.125, 0.125, 0.2, 0.2, 0.2, 0.5, 1)


class Ada(nn.Module):
    """Each of twelve changes of place and colour befalls each image with probability `p`.

    If `adaptive`, `observe` moves p up while the discriminator is too sure of real images.
    """

    p: Tensor
    tally: Tensor  # since p last moved: the sum of mean signs, and the steps
    scales: Tensor
    coins: Tensor

    def __init__(self, p: float = 0.3, adaptive: bool = False) -> None:
        super().__init__()
        check_range("the augmentation's probability", p, 0, 1)
        self.adaptive, self.idle = adaptive, p == 0 and not adaptive
        self.register_buffer("p", torch.tensor(float(p)))
        self.register_buffer("tally", torch.zeros(2))
        self.register_buffer("scales", torch.tensor(_SCALES), persistent=False)
        coins = torch.arange(len(_SCALES))
        coins[[_JUMP_Y, _SHIFT_Y]] -= 1  # both axes of a shift fire together
        self.register_buffer("coins", coins, persistent=False)

    def draw(self, count: int) -> Tensor:
        """Return (count, 14) amounts, each 0 where its change does not fire."""
        device, uniforms = self.p.device, len(_SCALES) - _NORMALS
        coins, plain = torch.rand(2, count, len(_SCALES), device=device).unbind()
        normal = torch.randn(count, _NORMALS, device=device)
        fired = coins.index_select(1, self.coins) < self.p
        return torch.cat([plain[:, :uniforms], normal], 1) * self.scales * fired

    def forward(self, images: Tensor) -> Tensor:
        """(N, 1 or 3, S, S) in [-1, 1] -> the same shape and dtype, drawn afresh at each call."""
        if images.ndim != 4 or images.shape[1] not in (1, 3) or images.shape[2] != images.shape[3]:
            raise ValueError(f"images must have shape (N, 1 or 3, S, S), got {tuple(images.shape)}")
        return images if self.idle else augmented(images, self.draw(len(images)))

    @torch.no_grad()
    def observe(self, real_scores: Tensor, images: int | None = None) -> None:
        """Take a step's scores of real images, once a step. LSGAN's boundary, 0.5, parts them.

        `images` is how many the step showed over all processes, by default `len(real_scores)`.
        """
        if not self.adaptive:
            return
        signs, steps = self.tally.unbind()
        signs += (real_scores.float() - 0.5).sign().mean()
        steps += 1
        due = steps >= _STEPS_A_MOVE
        move = _STEPS_A_MOVE * (images or len(real_scores)) / _IMAGES_TO_FULL
        self.p.add_((signs / steps - _TARGET).sign() * due, alpha=move).clamp_(0, 1)
        self.tally.mul_(~due)


def _sources(amounts: Tensor, side: int) -> Tensor:
    """Return (N, 2, 3): the changes of place undone, from the last to the first."""
    column = amounts.unbind(1)
    # The free shift, the aspect, the turn and the zoom...
    wide, zoom = torch.exp2(column[_ASPECT]), torch.exp2(-column[_ZOOM])
    x, y = torch.eye(2, device=amounts.device)
    shift = -2 * amounts[:, _SHIFT_X : _SHIFT_Y + 1]
    scale = (x / wide[:, None] + y * wide[:, None]) * zoom[:, None]
    matrix = torch.cat([torch.diag_embed(scale), (shift * scale)[..., None]], 2)
    matrix = _turned(matrix, column[_TURN])
    # ...and then the changes that keep pixels whole. A draw of 0 is no jump.
    jump = amounts[:, _JUMP_X : _JUMP_Y + 1]
    jump = ((jump - jump.round()) * (side / 4)).round() * (2 / side)
    matrix = torch.cat([matrix[..., :2], matrix[..., 2:] - jump[..., None]], 2)
    matrix = _turned(matrix, column[_QUARTERS].floor() * (math.pi / 2))
    return torch.where((column[_MIRROR] >= 1)[:, None, None], matrix * (y - x)[:, None], matrix)


def _turned(matrix: Tensor, angle: Tensor) -> Tensor:
    cos, sin, (x, y) = angle.cos()[:, None], angle.sin()[:, None], matrix.unbind(1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], 1)


def augmented(images: Tensor, amounts: Tensor) -> Tensor:
    """Apply what `Ada.draw` gives, with one resampling, in float32 whatever autocast says."""
    moved = warped(images, _sources(amounts, images.shape[3]), "reflection")
    column = amounts[..., None, None, None].unbind(1)
    contrast, grey = torch.exp2(column[_CONTRAST]), images.shape[1] == 1
    luma = moved if grey else moved.mean(1, keepdim=True)
    result = (luma + column[_BRIGHTNESS]) * (contrast * (1 - 2 * column[_INVERT].floor()))
    if not grey:  # the hue turns about the axis of greys
        gain, hue = contrast * torch.exp2(column[_SATURATION]), column[_HUE]
        across = moved.roll(1, 1) - moved.roll(-1, 1)
        result = result + (moved - luma) * (gain * hue.cos()) + across * (gain * hue.sin() / 3**0.5)
    return result.to(images.dtype)
