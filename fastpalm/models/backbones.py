"""The papers' networks, and timm's: (N, 1, size, size) in about [-1, 1] -> (N, embedding)."""

from typing import Any

import torch
from torch import Tensor, nn

from fastpalm.models.grid_net import Grid

_CHANNELS = 3  # of the papers' inputs, and of pretrained weights
_STRIDE = 16  # of both papers' networks
# Expansion, width, count and stride.
_MOBILE_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))
_IRESNET_STAGES = ((64, 3), (128, 4), (256, 14), (512, 3))  # width and count


def _last_side(size: int) -> int:
    return -(-size // _STRIDE)


def _normed(
    before: int, after: int, kernel: int = 1, stride: int = 1, *, groups: int = 1, pad: bool = True
) -> list[nn.Module]:
    padding = kernel // 2 if pad else 0
    convolution = nn.Conv2d(before, after, kernel, stride, padding, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(after)]


class _Repeat(nn.Module):
    def forward(self, grey: Tensor) -> Tensor:
        return grey.expand(-1, _CHANNELS, -1, -1).contiguous(memory_format=torch.channels_last)


class _Residual(nn.Module):
    def __init__(self, layers: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.layers, self.shortcut = nn.Sequential(*layers), nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        total: Tensor = self.layers(x) + self.shortcut(x)
        return total


def _inverted_residual(before: int, after: int, expansion: int, stride: int) -> nn.Module:
    wide = before * expansion
    layers = [*_normed(before, wide), nn.ReLU(inplace=True)]
    layers += [*_normed(wide, wide, 3, stride, groups=wide), nn.ReLU(inplace=True)]
    layers += _normed(wide, after)
    return _Residual(layers, []) if stride == 1 else nn.Sequential(*layers)


def mobile_face_net(size: int, embedding: int) -> nn.Module:
    """MobileFaceNet (Chen, Liu, Gao and Han, 2018), with ReLU as in PCE-Palm."""
    width = 64
    layers = [_Repeat(), *_normed(_CHANNELS, width, 3, 2), nn.ReLU(inplace=True)]
    layers += [*_normed(width, width, 3, groups=width), nn.ReLU(inplace=True)]
    layers += [*_normed(width, width), nn.ReLU(inplace=True)]
    for expansion, after, count, stride in _MOBILE_STAGES:
        for index in range(count):
            layers.append(_inverted_residual(width, after, expansion, 1 if index else stride))
            width = after
    layers += [*_normed(width, 512), nn.ReLU(inplace=True)]
    layers += _normed(512, 512, _last_side(size), groups=512, pad=False)
    network = nn.Sequential(*layers, *_normed(512, embedding), nn.Flatten())
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return network


def _improved_residual(before: int, after: int, stride: int) -> nn.Module:
    layers = [nn.BatchNorm2d(before), *_normed(before, after, 3), nn.PReLU(after)]
    shortcut = _normed(before, after, 1, stride) if stride > 1 else []
    return _Residual([*layers, *_normed(after, after, 3, stride)], shortcut)


def _head(features: int, embedding: int) -> list[nn.Module]:
    norm = nn.BatchNorm1d(embedding)
    norm.weight.requires_grad_(False)
    return [nn.Flatten(), nn.Linear(features, embedding), norm]


def iresnet50(size: int, embedding: int) -> nn.Module:
    """ArcFace's ResNet-50 (Deng, Guo, Xue and Zafeiriou, 2019)."""
    width = 64
    layers = [_Repeat(), *_normed(_CHANNELS, width, 3), nn.PReLU(width)]
    for after, count in _IRESNET_STAGES:
        for index in range(count):
            layers.append(_improved_residual(width, after, 1 if index else 2))
            width = after
    head = _head(width * _last_side(size) ** 2, embedding)
    network = nn.Sequential(*layers, nn.BatchNorm2d(width), *head)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.1)
    return network


class TimmNetwork(nn.Module):
    """A timm model, by name. Its last map goes whole to a linear layer, as IResNet's does.

    With `stage` it is cut at that map, which is pooled over a grid instead.
    """

    def __init__(self, name: str, size: int, embedding: int, stage: int | None) -> None:
        super().__init__()
        self.name, self.size, self.stage = name, size, stage
        self.body = self._body(pretrained=False)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.body.pretrained_cfg.get(statistic, (0.5,) * _CHANNELS))
            self.register_buffer(statistic, values.view(-1, 1, 1))
        try:
            with torch.no_grad():
                features = self.eval()._features(torch.zeros(1, _CHANNELS, size, size))
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"{name} does not take a size of {size}: {error}") from None
        self.head: nn.Module
        if stage is None:
            self.head = nn.Sequential(*_head(features.numel(), embedding))
        else:
            _, channels, height, width = features.shape
            if [channels] != self.body.feature_info.channels() or not 1 < height == width:
                raise ValueError(f"stage {stage} of {name} is no (C, H, W) map to lay a grid on")
            self.head = Grid(size, width, channels)
            embedding = self.head.usual.numel()
        self.dimensions = embedding
        self.train()

    def _body(self, *, pretrained: bool) -> Any:
        import timm

        # Names such as "hf-hub:..." would let a model's file decide what is downloaded.
        if ":" in self.name or not timm.is_model(self.name):
            raise ValueError(
                f"there is no backbone {self.name!r}: choose grid, mobilefacenet, iresnet50, "
                "or one of timm.list_models()"
            )
        try:
            known = timm.models.get_pretrained_cfg(self.name)
            options: Any = {"img_size": self.size} if known and known.fixed_input_size else {}
            if self.stage is not None:
                options |= {"features_only": True, "out_indices": (self.stage,)}
            return timm.create_model(self.name, pretrained, num_classes=0, **options)
        except (RuntimeError, AssertionError, IndexError) as error:
            raise ValueError(f"timm cannot make {self.name}: {error}") from None

    def _features(self, colour: Tensor) -> Any:
        return self.body.forward_features(colour) if self.stage is None else self.body(colour)[0]

    def load_pretrained(self) -> None:
        """Take timm's weights, which it downloads once."""
        self.body.load_state_dict(self._body(pretrained=True).state_dict())

    def forward(self, x: Tensor) -> Tensor:
        colour = (x / 2 + 0.5 - self.get_buffer("mean")) / self.get_buffer("std")
        colour = colour.contiguous(memory_format=torch.channels_last)
        embeddings: Tensor = self.head(self._features(colour))
        return embeddings
