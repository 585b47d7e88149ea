"""Every timed case, by name."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch

from fastpalm.bench.case import Case
from fastpalm.bench.line_cases import LineCase
from fastpalm.bench.pattern_cases import PatternCase
from fastpalm.bench.recipe_cases import GenerationCase, StepCase
from fastpalm.bench.stroke_cases import StrokeCase
from fastpalm.ops import cpu

# Seconds on an H100, from its data sheet: the multiply-adds of the filters, the write of a drawing.
_CREASE_FLOOR = 0.73e-6  # an image of 256 x 256
_LFEB_FLOOR = 4.7e-12  # a pixel
_DRAWING_FLOOR = 0.09e-6  # an image of 256 x 256

_PCEM = LineCase(name="pcem", op="pcem", batch=16)
_ENERGY = LineCase(name="crease_energy", op="crease_energy", batch=16)
_LFEB_IMAGE = LineCase(
    name="lfeb-3x224", op="lfeb", batch=8, channels=3, size=224, bank=(13, 12, 2)
)
_LFEB_FEATURES = replace(_LFEB_IMAGE, name="lfeb-64x64", batch=4, channels=64, size=64)
_BEZIER = StrokeCase(name="bezier", shape="curves", strokes=13, batch=32)
_SEGMENTS = StrokeCase(name="segments", shape="segments", strokes=1500, batch=8)
_CREASES = PatternCase(name="crease_patterns", kind="bezier", batch=64)
_POLYNOMIAL = PatternCase(name="crease_patterns-polynomial", kind="polynomial", batch=64)
_VEINS = PatternCase(name="vein_patterns", kind="veins", batch=32)
_RECIPES = ("recognizer", "pce-creases", "pce-texture", "palm-gan", "vpem", "diffusion")
_GENERATORS = {  # their runs, and the papers' samples an identity
    "pce-palm": (("pce-creases", "pce-texture"), 100),
    "palm-gan": (("palm-gan",), 1),
    "diffusion": (("diffusion",), 20),
}

_VARIANTS: dict[str, dict[str, Any]] = {
    "backward": {"backward": True},
    "channels_last": {"channels_last": True},
    "bfloat16": {"dtype": torch.bfloat16},
    "avx2": {"instructions": "avx2"},
    "threads2": {"threads": 2},
    "after_conv": {"after_convolution": True},
}

HEADLINE = {
    "cpu": (
        "pcem",
        "crease_energy-backward",
        "lfeb-64x64",
        "lfeb-64x64-backward",
        "bezier",
        "crease_patterns",
        "vein_patterns",
    ),
    "cuda": ("pcem-batch256", "lfeb-64x64-batch128", "bezier-batch1024"),
}


def _with(case: Case, *labels: str, **changes: Any) -> Case:
    """Return a variant, named after its labels. Those of `_VARIANTS` bring their own changes."""
    for label in labels:
        changes |= _VARIANTS.get(label, {})
    return replace(case, name="-".join([case.name, *labels]), **changes)


def _network_cases(preset: Literal["paper", "small"], device: str) -> Iterator[Case]:
    for recipe in _RECIPES:
        yield StepCase(name=f"step-{recipe}", recipe=recipe, preset=preset, device=device)
    for name, (recipes, samples) in _GENERATORS.items():
        options: dict[str, Any] = {"recipes": recipes, "samples": samples, "preset": preset}
        batch = 1000 if device == "cuda" and name != "diffusion" else 100
        yield GenerationCase(name=f"generate-{name}", batch=batch, device=device, **options)


def _cpu_cases() -> Iterator[Case]:
    lfeb = (_LFEB_IMAGE, _LFEB_FEATURES)
    lines = [_PCEM, _with(_ENERGY, "backward"), *lfeb, *(_with(case, "backward") for case in lfeb)]
    strokes, patterns = [_BEZIER, _SEGMENTS], [_CREASES, _VEINS]
    yield from (*lines, _ENERGY, *strokes, *patterns, _POLYNOMIAL)
    has_avx2 = not cpu.obstacle(torch.device("cpu")) and "avx2" in cpu.instruction_sets()
    for case in lines + strokes + patterns:
        yield _with(case, "batch1", batch=1)
        if has_avx2:
            yield _with(case, "avx2")
        yield _with(case, "threads2")
    for case in lines:
        yield from (_with(case, "bfloat16"), _with(case, "threads2", "after_conv"))
    yield from (_with(case, "channels_last") for case in lines[2:])
    for size in (32, 64, 128, 512, 1024, 2048):
        for case in lines[:2]:
            yield _with(case, f"size{size}", size=size, batch=min(max(2**20 // size**2, 1), 64))
    for bank in ((7, 4, 1), (17, 6, 1), (35, 12, 1), (63, 16, 1), (9, 8, 3)):
        name = "line_energy-k{}-d{}-dilation{}".format(*bank)
        yield LineCase(name=name, op="line_energy", batch=16, bank=bank)
    for case in strokes:
        yield _with(case, "backward")
        yield _with(case, "10x_strokes", strokes=10 * case.strokes, batch=8)
        yield _with(case, "10x_pixels", size=810, batch=8)
    yield from _network_cases("small", "cpu")


def _gpu_cases() -> Iterator[Case]:
    def sized(case: Case, batch: int, floor: float) -> Case:
        return _with(case, f"batch{batch}", device="cuda", batch=batch, h100_floor=batch * floor)

    yield from _network_cases("paper", "cuda")  # first, since they take the longest to compile
    yield from (sized(_PCEM, batch, _CREASE_FLOOR) for batch in (256, 1))
    yield _with(sized(_PCEM, 256, _CREASE_FLOOR), "bfloat16")
    for batch in (128, 1):
        forward = [sized(_ENERGY, batch, _CREASE_FLOOR)]  # one channel, so one layout
        for lfeb in (_LFEB_IMAGE, _LFEB_FEATURES):
            planar = sized(lfeb, batch, _LFEB_FLOOR * lfeb.channels * lfeb.size**2)
            forward += [planar, _with(planar, "channels_last")]
        if batch > 1:
            forward.append(_with(forward[-1], "bfloat16"))
        for case in forward:
            yield from (case, _with(case, "backward", h100_floor=None))
    yield from (sized(_BEZIER, batch, _DRAWING_FLOOR) for batch in (1024, 1))
    yield sized(_SEGMENTS, 128, _DRAWING_FLOOR)
    for drawing in (_BEZIER, _SEGMENTS):
        yield _with(sized(drawing, 128, _DRAWING_FLOOR), "backward", h100_floor=None)
    yield from (sized(_CREASES, 1024, _DRAWING_FLOOR), sized(_VEINS, 128, _DRAWING_FLOOR))


def select(patterns: Sequence[str] = ("*",), device: str = "cpu") -> list[Case]:
    """Return the cases for "cpu" or "cuda" whose names match any of some shell patterns."""
    cases = {case.name: case for case in {"cpu": _cpu_cases, "cuda": _gpu_cases}[device]()}
    chosen: dict[str, Case] = {}
    for pattern in patterns:
        if not (names := fnmatch.filter(cases, pattern)):
            raise ValueError(f"no {device} case is named {pattern!r}")
        chosen |= {name: cases[name] for name in names}
    return list(chosen.values())
