"""The line ops in float64, by dense convolution over NumPy's padding. Shares no code with them."""

import math

import numpy as np
import torch
import torch.nn.functional as F

_NUMPY_MODES = {"replicate": "edge", "reflect": "reflect", "symmetric": "symmetric"}
_GAUSSIAN = np.exp(-(np.arange(-15, 16) ** 2) / 50)
PRESETS = {
    "paper": (np.ones(11), {"kernel_size": 31, "directions": 12, "padding": "replicate"}),
    "release-loss": (np.ones(11), {"kernel_size": 35, "directions": 12, "padding": "replicate"}),
    "release-labels": (_GAUSSIAN, {"kernel_size": 31, "directions": 6, "padding": "symmetric"}),
}


def _pad(x, reach, padding):
    if padding == "zeros":
        return F.pad(x, (reach,) * 4)
    rows, columns = (np.pad(np.arange(n), reach, _NUMPY_MODES[padding]) for n in x.shape[2:])
    return x[:, :, rows][:, :, :, columns]


def _correlate(x, kernels, dilation, padding):
    """(N, C, H, W), (D, K, K) -> (N, C, D, H, W)"""
    planes = _pad(x, kernels.shape[1] // 2 * dilation, padding).flatten(0, 1)[:, None]
    return F.conv2d(planes, torch.tensor(kernels)[:, None], dilation=dilation).unflatten(
        0, x.shape[:2]
    )


def responses(
    x, kernel_size=31, directions=12, dilation=1, padding="replicate", profile="gaussian"
):
    half = kernel_size // 2
    kernels = np.zeros((directions, kernel_size, kernel_size))
    for k in range(directions):
        slope = math.tan(math.radians(180 * k / directions))
        for t in range(-half, half + 1):
            dy, dx = (round(t * slope), t) if abs(slope) <= 1 else (t, round(t / slope))
            bell = profile == "gaussian" and t
            kernels[k, half + dy, half + dx] = math.exp(-2 * (t / half) ** 2) if bell else 1
    return _correlate(x, kernels / kernels.sum((1, 2), keepdims=True), dilation, padding)


def crease_responses(x, preset):
    window, bank = PRESETS[preset]
    blur = np.outer(window, window)[None] / window.sum() ** 2
    return responses(_correlate(x, blur, 1, bank["padding"])[:, :, 0] - x, **bank)


def lfeb_responses(x, polarity, kernel_size=13, directions=12, dilation=2):
    centred = x - x.mean((2, 3), keepdim=True)
    return responses(
        centred if polarity == "bright" else -centred, kernel_size, directions, dilation
    )


def lfeb(x, scale, polarity, strongest):
    return x + (1 if polarity == "bright" else -1) * scale[:, None, None] * strongest


def top_mask(x, keep):
    ordered = x.flatten(2).sort(descending=True).values
    return ((x >= ordered[..., keep - 1, None, None]) & (x > ordered[..., -1, None, None])).double()
