"""Turns a palm's crop into an embedding, with all of its preprocessing."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastpalm.models.backbones import TimmNetwork, iresnet50, mobile_face_net
from fastpalm.models.grid_net import GridNet, LocalContrast
from fastpalm.models.images import few_at_a_time
from fastpalm.models.model import Model
from fastpalm.models.packing import pack, packed_products
from fastpalm.models.precision import has_byte_products
from fastpalm.nn import LFEB
from fastpalm.ops.checks import FLOATS_OR_BYTES, check_image

_PAPERS = {"mobilefacenet": mobile_face_net, "iresnet50": iresnet50}
OUR_BACKBONES = ("grid", *_PAPERS)
_MOST_UNPACKED = 4096  # values of an embedding


@dataclass(frozen=True)
class RecognizerSpec:
    backbone: str
    size: int
    lfeb: bool = True
    local_contrast: bool = False
    embedding: int = 512  # of all backbones but the grid
    widths: tuple[int, ...] = ()  # of the grid
    stage: int | None = None  # where a timm model is cut


class Recognizer(Model[RecognizerSpec]):
    """Also a `Matcher`, for `evaluate` and `compare`."""

    spec_type = RecognizerSpec

    def __init__(self, spec: RecognizerSpec) -> None:
        super().__init__(spec)
        self.size, self.dimensions = spec.size, spec.embedding
        self.contrast = LocalContrast(spec.size) if spec.local_contrast else None
        self.lfeb = LFEB(1, polarity="dark") if spec.lfeb else nn.Identity()
        self.backbone: nn.Module
        if spec.backbone == "grid":
            self.backbone = GridNet(spec.size, spec.widths)
            self.dimensions = self.backbone.usual.numel()
        elif spec.backbone in _PAPERS:
            self.backbone = _PAPERS[spec.backbone](spec.size, spec.embedding)
        else:
            self.backbone = TimmNetwork(spec.backbone, spec.size, spec.embedding, spec.stage)
            self.dimensions = self.backbone.dimensions

    def forward(self, images: Tensor) -> Tensor:
        """(N, 1, H, W) grey, uint8 or float in [0, 1] -> (N, dimensions) float32 of unit length."""
        check_image(images, FLOATS_OR_BYTES)
        if images.shape[1] != 1:
            raise ValueError(f"images must be grey, (N, 1, H, W), got {tuple(images.shape)}")
        x = images / 255 if images.dtype == torch.uint8 else images.float()
        if x.shape[2:] != (self.size, self.size):
            x = F.interpolate(x, self.size, mode="bilinear", antialias=True)
        x = x * 2 - 1 if self.contrast is None else self.contrast(x)
        return F.normalize(self.backbone(self.lfeb(x)).float())

    @property
    def name(self) -> str:
        """Other weights have another name, so a threshold is never taken from the wrong model."""
        return f"recognizer {self.digest()}"

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """Embed any number of images, a few at a time and without gradients."""
        if self.training:
            raise ValueError("a recognizer must be in eval mode to encode: call its eval()")
        return few_at_a_time(self, images, self.size)

    def compact(self, embeddings: Tensor) -> Tensor:
        """Return embeddings in the form that `score` is fastest on. Scores move by about 1e-6."""
        pays = self.dimensions > _MOST_UNPACKED and has_byte_products(embeddings.device)
        return pack(embeddings) if pays else embeddings

    def score(self, first: Tensor, second: Tensor) -> Tensor:
        """A and B embeddings -> their (A, B) cosines, in float64, which TF32 does not touch."""
        if first.dtype == torch.int8:
            return packed_products(first, second)
        return first.double() @ second.double().T
