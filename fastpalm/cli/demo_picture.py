"""The demo's picture: a column for each family of patterns and each op, a row an identity."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm import ops
from fastpalm.data import contact_sheet, overlay_creases, to_bytes
from fastpalm.data.images import Pixels
from fastpalm.synth import crease_patterns, vein_patterns

_IDS, _SAMPLES = (0, 1, 2), (0, 0, 0)
_GAP, _HEADER = 4, 32


def stand_in_palms(creases: Tensor) -> Tensor:
    """Return crease patterns as faint, soft lines on unevenly lit, grainy skin."""
    count, _, height, width = creases.shape
    random = torch.Generator().manual_seed(0)

    def noise(cells: int) -> Tensor:
        coarse = torch.randn(count, 1, cells, cells, generator=random).to(creases.device)
        return F.interpolate(coarse, (height, width), mode="bicubic")

    ink = F.avg_pool2d(1 - creases, 5, 1, 2, count_include_pad=False)
    return (0.62 + 0.05 * noise(3) + 0.012 * noise(128) - 0.3 * ink).clamp(0, 1)


def _columns(device: torch.device) -> dict[str, Tensor]:
    creases = crease_patterns(_IDS, _SAMPLES, device=device)
    palms = stand_in_palms(creases)
    energy, masks = ops.crease_energy(palms), ops.pcem(palms)
    pairs = zip(to_bytes(palms[:, 0]), to_bytes(masks[:, 0]), strict=True)
    overlays = np.stack([overlay_creases(*pair) for pair in pairs])
    return {
        "Veins": vein_patterns(_IDS, _SAMPLES, device=device),
        "Polynomial creases": crease_patterns(_IDS, _SAMPLES, family="polynomial", device=device),
        "Bezier creases": creases,
        "A stand-in palm of them": palms,
        "lfeb, dark": ops.lfeb(palms, torch.ones(1, device=device), polarity="dark"),
        "crease_energy": energy / energy.amax((2, 3), keepdim=True),
        "pcem, over the palm": torch.from_numpy(overlays).permute(0, 3, 1, 2) / 255,
    }


def demo_picture(device: torch.device) -> Pixels:
    """Return the picture as RGB."""
    columns = _columns(device)
    tiles = torch.stack([images.cpu().expand(-1, 3, -1, -1) for images in columns.values()], 1)
    sheet = contact_sheet(tiles.flatten(0, 1), len(columns), gap=_GAP)
    header = np.full((_HEADER, *sheet.shape[1:]), 255, np.uint8)
    for index, title in enumerate(columns):
        origin = (2 * _GAP + index * (tiles.shape[-1] + _GAP), _HEADER - 10)
        cv2.putText(header, title, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return np.concatenate([header, sheet])
