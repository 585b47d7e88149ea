"""The pretrained networks whose features the Fréchet distance compares."""

import io
from pathlib import Path
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.data.files import AnyPath
from fastpalm.data.workers import Progress
from fastpalm.models.precision import autocast
from fastpalm.ops.checks import FLOATS_OR_BYTES, check_choice, check_image
from fastpalm.speed_options import Precision
from fastpalm.synth.arrays import Device

Network = Literal["dinov2", "inception"]

_DINOV2 = "vit_small_patch14_dinov2.lvd142m"
_CPU_BATCH, _GPU_BATCH = 4, 256


class _Dinov2(nn.Module):
    def __init__(self, weights: Path | None, side: int) -> None:
        import timm

        super().__init__()
        source = None if weights is None else {"file": str(weights), "custom_load": False}
        self.net = timm.create_model(
            _DINOV2, pretrained=True, pretrained_cfg_overlay=source, img_size=side
        )
        self.side, self.name = side, f"DINOv2 ViT-S/14 at {side}"
        self.mean, self.deviation = (
            nn.Buffer(torch.tensor(x)[:, None, None] * 255)
            for x in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        )

    def forward(self, images: Tensor) -> Tensor:
        images = F.interpolate(images.float(), self.side, mode="bicubic", antialias=True)
        features: Tensor = self.net((images.clamp_(0, 255) - self.mean) / self.deviation)
        return features


class _Inception(nn.Module):
    name = "Inception v3 (FID)"

    def __init__(self, weights: Path | None) -> None:
        from timm.models import load_state_dict
        from torch_fidelity import FeatureExtractorInceptionV3

        super().__init__()
        source = None
        if weights is not None:  # torch-fidelity would unpickle whatever the file holds
            torch.save(load_state_dict(str(weights)), source := io.BytesIO())
            source.seek(0)
        self.net = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], source)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.net(images.expand(-1, 3, -1, -1))[0]
        return features


class Extractor:
    """Turns images into features. The weights are downloaded once, unless a file gives them.

    `side` is what DINOv2 resizes to. Inception keeps to float32, as published FIDs do.
    """

    def __init__(
        self,
        network: Network = "dinov2",
        *,
        weights: AnyPath | None = None,
        side: int = 224,
        device: Device = "cpu",
        precision: Precision = "auto",
    ) -> None:
        check_choice("network", network, get_args(Network))
        if side not in range(14, 519, 14):
            raise ValueError(f"side must be a multiple of 14 up to 518, got {side!r}")
        file = None if weights is None else Path(weights)
        if file and not file.is_file():
            raise ValueError(f"--weights {file} is not a file")
        try:
            self.net = _Dinov2(file, side) if network == "dinov2" else _Inception(file)
        except ImportError:
            raise
        except Exception as error:  # each hub, format and mismatch raises its own kinds
            if file:
                raise ValueError(f"{file} does not hold the weights of {network}") from error
            advice = "fetch them elsewhere, and give --weights FILE"
            raise ValueError(f"cannot download the weights of {network}: {advice}") from error
        self.name, self.device = self.net.name, torch.device(device)
        self.precision: Precision = precision if network == "dinov2" else "float32"
        self.net.eval().to(self.device)

    @torch.no_grad()
    def __call__(self, images: Tensor, progress: Progress | None = None) -> Tensor:
        """(N, 1 or 3, H, W), uint8 or in [0, 1] -> (N, D) float32 on the CPU.

        Floats are rounded to 8 bits, so a set scores the same before and after it is written.
        """
        check_image(images, FLOATS_OR_BYTES)
        if images.shape[1] not in (1, 3) or not len(images):
            raise ValueError(f"images must be (N, 1 or 3, H, W), N > 0, got {tuple(images.shape)}")
        features, step = [], _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH
        with autocast(self.device, self.precision):
            for start in range(0, len(images), step):
                batch = images[start : start + step].to(self.device)
                if batch.is_floating_point():
                    if not ((batch > -0.01) & (batch < 1.01)).all():
                        raise ValueError("float images must lie in [0, 1]")
                    batch = batch.float().mul(255).round_().clamp_(0, 255).byte()
                features.append(self.net(batch).float().cpu())
                if progress is not None:
                    progress(start + len(batch), len(images))
        return torch.cat(features)
