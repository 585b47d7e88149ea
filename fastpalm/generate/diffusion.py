"""LSAP-PV and Diff-Palm as a stream: an identity is a pattern, a style and some shared noise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from fastpalm.generate.denoising import Sampler, Spacing, denoise
from fastpalm.generate.noise import Noise
from fastpalm.generate.poses import half_mirrored
from fastpalm.generate.stream import Sampling, Stream
from fastpalm.models.diffusion import Denoiser, Patterns
from fastpalm.models.noise_schedule import STEPS
from fastpalm.ops.checks import check_choice, checked_count
from fastpalm.synth import crease_patterns, crease_strokes, vein_strokes, vein_trees
from fastpalm.synth.arrays import Numbers, upload
from fastpalm.synth.creases import Family
from fastpalm.synth.randomness import Draws, identity_keys

Projection = Literal["lsap", "depth"]

_FEWEST_STEPS, _STEPS = 2, {"square": 20, "even": 40}  # see benchmarks/few_steps.py
_DIFF_PALM_SHARE = 500
_NEAREST, _DEEPEST = 0.5, 0.1  # a vessel's darkness where depth alone decides; LSAP's median is 0.3


@dataclass(frozen=True, kw_only=True)
class DiffusionSampling(Sampling):
    sampler: Sampler | None = None
    """ancestral adds noise at each step, as the papers do. dpm-solver (DPM-Solver++) starts with
    all of it, and is the default for a whitened run."""
    steps: int | None = None
    """Calls of the network. The papers take 1000. By default 2 for dpm-solver on a whitened
    run, where 3 draws finer skin; else 20 if they are square, or 40."""
    spacing: Spacing | None = None
    """square crowds the steps where little noise is left, and is the default for ancestral on
    a run that is not whitened."""
    share: int | None = None
    """An identity's samples share the noise of this many of the 1000 steps, the last ones. More
    makes them more alike. By default 500 for creases and 0 for veins."""
    style: int | None = None
    """One style for all: a place in the run's --data, from 0. By default each identity draws."""
    patterns: Patterns | None = None
    """What to draw. By default veins for a run that was trained with --vpem, else creases."""
    family: Family = "polynomial"
    """The family of creases."""
    variance: float = 1.0
    """Scales the covariance of polynomial creases: below 1, identities are more alike."""
    projection: Projection = "lsap"
    """How dark veins are: by each identity's skin, or by depth alone over one range, as PVTree."""
    pose: bool = True
    """Whether an identity's pattern moves between samples. In Diff-Palm's release it does not."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampler is not None:
            check_choice("sampler", self.sampler, get_args(Sampler))
        if self.spacing is not None:
            check_choice("spacing", self.spacing, get_args(Spacing))
        check_choice("projection", self.projection, get_args(Projection))
        crease_strokes([], [], family=self.family, variance=self.variance)  # which checks both
        if self.patterns is not None:
            check_choice("patterns", self.patterns, get_args(Patterns))
        if self.steps is not None:
            checked_count("steps", self.steps, STEPS)
        if self.share is not None and self.share not in range(STEPS + 1):
            raise ValueError(f"share must be a whole number from 0 to {STEPS}, got {self.share!r}")


def _darkness_by_depth(ids: Numbers, seed: int, device: torch.device) -> Tensor:
    """PVTree's projection: each tree's depths are stretched over one range."""
    trees = vein_trees(ids, seed=seed, device=device)
    depth, padding = trees.steps[..., 2].mean(2), trees.radii.gather(1, trees.vessels) == 0
    nearest = depth.masked_fill(padding, torch.inf).amin(1, keepdim=True)
    deepest = depth.masked_fill(padding, -torch.inf).amax(1, keepdim=True)
    return _NEAREST + (_DEEPEST - _NEAREST) * ((depth - nearest) / (deepest - nearest)).clamp(0, 1)


class DiffusionStream(Stream[DiffusionSampling]):
    def __init__(
        self, model: Denoiser, seed: int = 0, sampling: DiffusionSampling | None = None
    ) -> None:
        spec, sampling = model.spec, sampling or DiffusionSampling()
        super().__init__(
            model, seed=seed, sampling=sampling, size=spec.size, channels=spec.channels
        )
        self.model = model
        self.veins = (sampling.patterns or spec.patterns) == "veins"
        self.sampler: Sampler = sampling.sampler or ("dpm-solver" if spec.whiten else "ancestral")
        crowded = not spec.whiten and self.sampler == "ancestral"
        self.spacing: Spacing = sampling.spacing or ("square" if crowded else "even")
        default_share = 0 if self.veins else _DIFF_PALM_SHARE
        self.share = default_share if sampling.share is None else sampling.share
        if sampling.style is not None and sampling.style not in range(spec.styles):
            raise ValueError(f"style must be from 0 to {spec.styles - 1}, got {sampling.style!r}")
        if self.veins and (sampling.family, sampling.variance) != ("polynomial", 1):
            raise ValueError("family and variance are for creases: add --patterns creases")
        if not self.veins and sampling.projection != "lsap":
            raise ValueError("projection is for veins: add --patterns veins")
        self._network: Callable[..., Any] = self.compiled(model)

    @property
    def steps(self) -> int:
        quick = self.model.spec.whiten and self.sampler == "dpm-solver"
        return self.sampling.steps or (_FEWEST_STEPS if quick else _STEPS[self.spacing])

    def follow(self, stored: Mapping[str, Any]) -> None:
        self.spacing = self.sampling.spacing or stored.get("spacing") or "even"

    def settings(self) -> dict[str, Any]:
        """In a manifest, no spacing means even."""
        return super().settings() | {"spacing": None if self.spacing == "even" else self.spacing}

    def styles(self, ids: Numbers) -> Numbers:
        """Return each identity's row of the style library."""
        if self.sampling.style is not None:
            return np.full_like(ids, self.sampling.style)
        drawn = Draws(identity_keys(self.seed, "style", ids), 1).below(self.model.spec.styles)
        return np.asarray(drawn, np.int64)

    def draw_patterns(self, ids: Numbers, samples: Numbers) -> Tensor:
        sampling, seed, device = self.sampling, self.seed, self.device
        samples = samples if sampling.pose else np.zeros_like(samples)
        if not self.veins:
            creases = crease_patterns(
                ids,
                samples,
                seed=seed,
                size=self.size,
                family=sampling.family,
                variance=sampling.variance,
                device=device,
            )
            return half_mirrored(creases, seed, ids)
        strokes = vein_strokes(ids, samples, seed=seed, device=device)
        if sampling.projection == "depth":
            vessels = _darkness_by_depth(ids, seed, device)
            creases = torch.ones_like(strokes.widths[:, vessels.shape[1] :])
            strokes = replace(strokes, darkness=torch.cat([creases, vessels], 1))
        return strokes.draw(self.size)

    def render(self, ids: Numbers, samples: Numbers, patterns: Tensor | None) -> Tensor:
        styles = upload(self.styles(ids), self.device)
        clean = denoise(
            self.model,
            lambda noisy, t: self._network(noisy, patterns, t, styles),
            own=Noise(self.seed, "diffusion", ids, samples, self.device),
            shared=Noise(self.seed, "diffusion", ids, None, self.device),
            sampler=self.sampler,
            steps=self.steps,
            spacing=self.spacing,
            share=self.share,
        )
        return 2 * self.model.decode(clean, styles) - 1
