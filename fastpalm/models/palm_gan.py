"""Palm-GAN's networks: a DCGAN."""

import itertools
from dataclasses import dataclass

from torch import Tensor, nn

from fastpalm.models.layers import LEAK, Doubling, channels_last, faint_normal, initialize
from fastpalm.models.model import Model

LATENT = 100
SEED_SIDE = 4  # of the generator's first map, and of the discriminator's last


@dataclass(frozen=True)
class PalmGanSpec:
    widths: tuple[int, ...] = (64, 128, 256, 512)  # from the largest map to the smallest
    channels: int = 1

    @property
    def size(self) -> int:
        return SEED_SIDE << len(self.widths)


class PalmGan(Model[PalmGanSpec]):
    """The generator."""

    spec_type = PalmGanSpec

    def __init__(self, spec: PalmGanSpec) -> None:
        super().__init__(spec)
        # The paper's transposed convolution of a single pixel, as the product that it is.
        self.project = nn.Linear(LATENT, SEED_SIDE**2 * spec.widths[-1], bias=False)
        self.layers = nn.Sequential()
        for wide, narrow in itertools.pairwise((*reversed(spec.widths), spec.channels)):
            up = Doubling(wide, narrow, bias=False)
            self.layers.extend([nn.BatchNorm2d(wide), nn.ReLU(inplace=True), up])
        initialize(self, faint_normal)

    def forward(self, z: Tensor) -> Tensor:
        """(N, 100) from N(0, I) -> (N, channels, size, size) float32 in [-1, 1]."""
        first = self.project(z).unflatten(1, (SEED_SIDE, SEED_SIDE, -1)).permute(0, 3, 1, 2)
        images: Tensor = self.layers(first)
        return images.float().tanh()


class Discriminator(nn.Module):
    def __init__(self, spec: PalmGanSpec) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for narrow, wide in itertools.pairwise((spec.channels, *spec.widths)):
            down = nn.Conv2d(narrow, wide, 4, 2, 1, bias=False)
            self.layers.extend([down, nn.BatchNorm2d(wide), nn.LeakyReLU(LEAK, inplace=True)])
        self.judge = nn.Linear(SEED_SIDE**2 * spec.widths[-1], 1)
        initialize(self, faint_normal)

    def forward(self, images: Tensor) -> Tensor:
        """Images in [-1, 1] -> (N,) float32 logits of their being real."""
        maps = self.layers(channels_last(images))
        logits: Tensor = self.judge(maps.permute(0, 2, 3, 1).flatten(1))
        return logits.float()[:, 0]
