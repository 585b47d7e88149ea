"""The line filters' public options, checked and put in the order that the primitives take."""

from typing import Literal, get_args

from fastpalm.kernels.bank import Blur, Padding, Profile
from fastpalm.ops.backends import Backend
from fastpalm.ops.checks import BACKENDS, check_choice, checked_count

Preset = Literal["paper", "release-loss", "release-labels"]
Polarity = Literal["bright", "dark"]
Options = tuple[int, int, int, Padding, Profile, Blur, Backend]

PADDINGS: tuple[str, ...] = get_args(Padding)
PROFILES: tuple[str, ...] = get_args(Profile)
POLARITIES: tuple[str, ...] = get_args(Polarity)
PRESETS: tuple[str, ...] = get_args(Preset)
LARGEST_KERNEL = 255
MOST_DIRECTIONS = 256  # an orientation is one byte
FARTHEST_REACH = 1024

_PRESETS: dict[str, tuple[int, int, int, Padding, Profile, Blur]] = {
    "paper": (31, 12, 1, "replicate", "gaussian", "mean"),
    "release-loss": (35, 12, 1, "replicate", "gaussian", "mean"),
    "release-labels": (31, 6, 1, "symmetric", "gaussian", "gaussian"),
}


def bank_options(
    kernel_size: int,
    directions: int,
    dilation: int,
    padding: Padding,
    profile: Profile,
    backend: Backend,
) -> Options:
    kernel_size = checked_count("kernel_size", kernel_size, LARGEST_KERNEL)
    if kernel_size % 2 == 0:
        raise ValueError(f"kernel_size must be odd, got {kernel_size}")
    directions = checked_count("directions", directions, MOST_DIRECTIONS)
    dilation = checked_count("dilation", dilation, FARTHEST_REACH // max(kernel_size // 2, 1))
    check_choice("padding", padding, PADDINGS)
    check_choice("profile", profile, PROFILES)
    check_choice("backend", backend, BACKENDS)
    return kernel_size, directions, dilation, padding, profile, "none", backend


def preset_options(preset: Preset, backend: Backend) -> Options:
    check_choice("preset", preset, PRESETS)
    check_choice("backend", backend, BACKENDS)
    return *_PRESETS[preset], backend


def lfeb_options(
    kernel_size: int, directions: int, dilation: int, polarity: Polarity, backend: Backend
) -> Options:
    check_choice("polarity", polarity, POLARITIES)
    return bank_options(kernel_size, directions, dilation, "replicate", "gaussian", backend)
