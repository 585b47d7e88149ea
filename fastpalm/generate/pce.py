"""PCE-Palm as a stream: stage 1 once an identity, then a pose and stage 2 for each sample."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastpalm.generate.noise import Noise
from fastpalm.generate.poses import half_mirrored, turned_and_zoomed
from fastpalm.generate.stream import Sampling, Stream
from fastpalm.models.images import at_size
from fastpalm.models.pce_creases import CreaseTranslator
from fastpalm.models.pce_texture import TextureRenderer
from fastpalm.models.precision import autocast
from fastpalm.synth.arrays import Numbers
from fastpalm.synth.stage_curves import identity_curves

_CACHE_BYTES = 2**30  # the paper's 4,000 identities at 256x256


@dataclass(frozen=True, kw_only=True)
class PceSampling(Sampling):
    pose: bool = True
    """Whether each sample's creases are turned by up to 5 degrees and zoomed by up to 5%."""


class PceStream(Stream[PceSampling]):
    def __init__(
        self,
        creases: CreaseTranslator,
        texture: TextureRenderer,
        seed: int = 0,
        sampling: PceSampling = PceSampling(),
    ) -> None:
        made, wanted = creases.spec.labels, texture.spec.labels
        if made != wanted:
            raise ValueError(
                f"the pce-creases run has --labels {made} and the pce-texture run {wanted}: "
                "train both with the same"
            )
        size, channels = texture.spec.size, texture.spec.channels
        super().__init__(
            creases, texture, seed=seed, sampling=sampling, size=size, channels=channels
        )
        self.creases, self.texture = creases, texture
        self._translate, self._draw = self.compiled(creases), self.compiled(texture.generator)
        self._cache: OrderedDict[int, Tensor] = OrderedDict()  # the longest unused comes first
        self._lock = threading.Lock()

    def _translated(self, ids: Numbers) -> Tensor:
        spec, seed = self.creases.spec, self.seed
        curves = identity_curves(spec.family, ids, seed=seed, size=spec.size, device=self.device)
        noise = Noise(seed, "fine lines", ids, device=self.device)
        with autocast(self.device, "float32"):  # or round-off could decide an identity's fine lines
            images = self._translate(curves, noise.normal(*self.creases.decoder.noise_shape))
        return half_mirrored(at_size(images, self.size), seed, ids)

    def _identities(self, ids: Numbers) -> Tensor:
        """Return each identity's PCE image, before any pose: (N, 1, size, size) in [0, 1]."""
        wanted: list[int] = ids.tolist()
        with self._lock:
            new = [identity for identity in dict.fromkeys(wanted) if identity not in self._cache]
            for start in range(0, len(new), self.batch):
                part = new[start : start + self.batch]
                # Copies, since a view would keep its whole batch in memory.
                images = map(torch.clone, self._translated(np.array(part, np.int64)))
                self._cache.update(zip(part, images, strict=True))
            found = [self._cache[identity] for identity in wanted]
            for identity in wanted:
                self._cache.move_to_end(identity)
            while len(self._cache) * found[0].nbytes > _CACHE_BYTES:
                self._cache.popitem(last=False)
        return torch.stack(found)

    def draw_patterns(self, ids: Numbers, samples: Numbers) -> Tensor:
        if not len(ids):
            return torch.empty(0, 1, self.size, self.size, device=self.device)
        images = self._identities(ids)
        return turned_and_zoomed(images, self.seed, ids, samples) if self.sampling.pose else images

    def render(self, ids: Numbers, samples: Numbers, patterns: Tensor | None) -> Tensor:
        assert patterns is not None
        noise = Noise(self.seed, "skin", ids, samples, self.device)
        planes = noise.normal(self.texture.generator.noise_count, step=1)
        z = noise.normal(self.texture.spec.latent)
        palms: Tensor = self._draw(patterns * 2 - 1, z, planes)
        return palms
