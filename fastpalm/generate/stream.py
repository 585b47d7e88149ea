"""What every generator is to its users: a function from (id, sample) to an image."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Generic, TypeVar, get_args

import torch
from torch import Tensor, nn

from fastpalm.models.precision import autocast
from fastpalm.ops.checks import check_choice
from fastpalm.speed_options import Precision
from fastpalm.synth.arrays import Numbers
from fastpalm.synth.pairs import Integers, host_pairs
from fastpalm.synth.randomness import stream_salt

Network = Callable[..., Tensor]

_CPU_PIXELS, _GPU_PIXELS = 2**18, 2**22  # of a batch: a CPU is fastest within its cache


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How to draw. A generator with options of its own has a subclass."""

    precision: Precision = "auto"
    """What the networks compute in. auto is bfloat16 where the hardware has it."""
    compile: bool | None = None
    """Run the networks through torch.compile. By default on a GPU."""

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, get_args(Precision))


Options = TypeVar("Options", bound=Sampling)


class Stream(Generic[Options]):
    """An image depends on (seed, id, sample) alone, up to round-off. Threads may call at once.

    A subclass gives `render`, and `draw_patterns` if its images follow one. Both run without
    gradients and in the chosen precision.
    """

    has_identities: ClassVar[bool] = True  # if not, each id has sample 0 alone

    def __init__(
        self, *models: nn.Module, seed: int, sampling: Options, size: int, channels: int
    ) -> None:
        """Take models that are on one device, and put them in eval mode and channels-last."""
        stream_salt(seed, "")  # refuses what is no whole number
        self.seed, self.sampling, self.size, self.channels = seed, sampling, size, channels
        self.device = next(models[0].parameters()).device
        self.batch = max((_CPU_PIXELS if self.device.type == "cpu" else _GPU_PIXELS) // size**2, 1)
        for model in models:
            model.eval().to(memory_format=torch.channels_last)

    def compiled(self, network: Network) -> Network:
        """Return a network as `sampling.compile` wants it. Its first argument is a batch."""
        wanted = self.sampling.compile
        if not (self.device.type == "cuda" if wanted is None else wanted):
            return network
        fast = torch.compile(network)
        # One image would take a compilation of its own.
        return lambda batch, *rest: (fast if len(batch) > 1 else network)(batch, *rest)

    def settings(self) -> dict[str, Any]:
        """Return the options that decide the images, as a set's manifest holds them."""
        return {name: x for name, x in asdict(self.sampling).items() if name != "compile"}

    def follow(self, stored: Mapping[str, Any]) -> None:
        """Take the defaults that a set was begun with, given its manifest's settings."""

    def draw_patterns(self, ids: Numbers, samples: Numbers) -> Tensor | None:
        """Return (N, 1, size, size) in [0, 1] for a whole call, so an identity is drawn once."""
        return None

    def render(self, ids: Numbers, samples: Numbers, patterns: Tensor | None) -> Tensor:
        """Return (N, channels, size, size) in [-1, 1], for 1 to `batch` images."""
        raise NotImplementedError

    def check_samples(self, samples: int) -> None:
        """Refuse this many samples of an id, if the generator cannot make them."""
        if samples > 1 and not self.has_identities:
            raise ValueError(
                "this generator has no identities, and each image is an id of its own: "
                "ask for one sample of more ids"
            )

    def _checked(self, ids: Integers, samples: Integers) -> tuple[Numbers, Numbers]:
        identities, numbers = host_pairs(ids, samples)
        self.check_samples(1 + int(numbers.any()))
        return identities, numbers

    @torch.no_grad()
    def patterns(self, ids: Integers, samples: Integers) -> Tensor | None:
        """Return the pictures that these images follow, dark on white, if they follow any."""
        with autocast(self.device, self.sampling.precision):
            patterns = self.draw_patterns(*self._checked(ids, samples))
        return None if patterns is None else patterns.float()

    @torch.no_grad()
    def __call__(self, ids: Integers, samples: Integers) -> Tensor:
        """Return sample `samples[i]` of identity `ids[i]`: (N, C, size, size) float32 in [0, 1]."""
        ids, samples = self._checked(ids, samples)
        images = torch.empty(len(ids), self.channels, self.size, self.size, device=self.device)
        patterns = self.patterns(ids, samples) if len(ids) else None
        with autocast(self.device, self.sampling.precision):
            for start in range(0, len(ids), self.batch):
                part = slice(start, start + self.batch)
                pictures = None if patterns is None else patterns[part]
                images[part] = self.render(ids[part], samples[part], pictures)
        return images.add_(1).div_(2).clamp_(0, 1)
