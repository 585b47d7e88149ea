"""Palm-GAN as a stream: palms from noise, each an id of its own."""

from torch import Tensor

from fastpalm.generate.noise import Noise
from fastpalm.generate.stream import Sampling, Stream
from fastpalm.models.palm_gan import LATENT, PalmGan
from fastpalm.synth.arrays import Numbers


class PalmGanStream(Stream[Sampling]):
    has_identities = False

    def __init__(self, model: PalmGan, seed: int = 0, sampling: Sampling | None = None) -> None:
        size, channels = model.spec.size, model.spec.channels
        options = sampling or Sampling()
        super().__init__(model, seed=seed, sampling=options, size=size, channels=channels)
        self._network = self.compiled(model)

    def render(self, ids: Numbers, samples: Numbers, patterns: Tensor | None) -> Tensor:
        z = Noise(self.seed, "palm-gan", ids, device=self.device).normal(LATENT)
        return self._network(z)
