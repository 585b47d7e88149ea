"""The public line ops. Images are (N, C, H, W), and each (n, c) plane is treated alone."""

from torch import Tensor

from fastpalm.kernels.bank import Padding, Profile, line_filter
from fastpalm.ops import filter_primitives, mask_primitives
from fastpalm.ops.backends import Backend
from fastpalm.ops.checks import (
    BACKENDS,
    FLOATS_OR_BYTES,
    check_beside,
    check_choice,
    check_image,
    checked_fraction,
)
from fastpalm.ops.options import (
    Options,
    Polarity,
    Preset,
    bank_options,
    lfeb_options,
    preset_options,
)
from fastpalm.ops.outputs import image_like, sum_dtype
from fastpalm.ops.reference import filters, masks
from fastpalm.ops.registry import wants_grad


def _strongest(x: Tensor, indexed: bool, options: Options) -> tuple[Tensor, Tensor]:
    if filters.to_onnx():
        energy, index = filters.strongest_line(x, line_filter(*options[:-1]))
        return energy.to(image_like(x).dtype), index
    energy, index = filter_primitives.filter_max(x, indexed, *options)
    return energy, index


def line_energy(
    x: Tensor,
    *,
    kernel_size: int = 31,
    directions: int = 12,
    dilation: int = 1,
    padding: Padding = "replicate",
    profile: Profile = "gaussian",
    backend: Backend = "auto",
) -> Tensor:
    """Return each pixel's strongest line response over evenly spaced directions.

    (N, C, H, W) -> (N, C, H, W), same dtype. Direction k runs at 180 * k / directions degrees,
    with y down. On a tie the lowest direction gets the gradient.
    """
    check_image(x)
    options = bank_options(kernel_size, directions, dilation, padding, profile, backend)
    return _strongest(x, wants_grad(x), options)[0]


def line_orientation(
    x: Tensor,
    *,
    kernel_size: int = 31,
    directions: int = 12,
    dilation: int = 1,
    padding: Padding = "replicate",
    profile: Profile = "gaussian",
    backend: Backend = "auto",
) -> Tensor:
    """Return the direction that `line_energy` takes at each pixel: (N, C, H, W) uint8."""
    check_image(x)
    options = bank_options(kernel_size, directions, dilation, padding, profile, backend)
    return _strongest(x.detach(), True, options)[1]


def crease_energy(x: Tensor, *, preset: Preset = "paper", backend: Backend = "auto") -> Tensor:
    """Return `line_energy(blur(x) - x)`, in which dark lines score high.

    (N, C, H, W) -> (N, C, H, W), same dtype; uint8 is read as value / 255 and gives float32.
    """
    check_image(x, FLOATS_OR_BYTES)
    return _strongest(x, wants_grad(x), preset_options(preset, backend))[0]


def binarize_top(x: Tensor, fraction: float = 0.1, *, backend: Backend = "auto") -> Tensor:
    """Return 1 where a value is at least T, its plane's ceil(fraction * H * W)-th largest.

    (N, C, H, W) -> (N, C, H, W), same dtype. A plane's minimum is never kept. The gradient is that
    of sigmoid((x - T) / w), with w a 32nd of the plane's range, and T and w held constant.
    """
    check_image(x)
    fraction = checked_fraction(fraction)
    check_choice("backend", backend, BACKENDS)
    if filters.to_onnx():
        return masks.top_mask(x, mask_primitives.pixels_to_keep(x, fraction))[0].to(x.dtype)
    mask: Tensor = mask_primitives.binarize(x, fraction, backend)[0]
    return mask


def pcem(
    x: Tensor, *, fraction: float = 0.1, preset: Preset = "paper", backend: Backend = "auto"
) -> Tensor:
    """Return PCE-Palm's crease map, `binarize_top(crease_energy(x))`: 1 on creases, else 0.

    (N, C, H, W) -> (N, C, H, W), same dtype; uint8 is read as value / 255 and gives float32.
    Energy that may be round-off alone is never kept, so flat areas stay 0.
    """
    check_image(x, FLOATS_OR_BYTES)
    fraction = checked_fraction(fraction)
    options = preset_options(preset, backend)
    if filters.to_onnx():
        keep = mask_primitives.pixels_to_keep(x, fraction)
        return masks.crease_mask(x, line_filter(*options[:-1]), keep)[0].to(image_like(x).dtype)
    mask: Tensor = mask_primitives.pcem(x, fraction, *options)[0]
    return mask


def lfeb(
    x: Tensor,
    scale: Tensor,
    *,
    kernel_size: int = 13,
    directions: int = 12,
    dilation: int = 2,
    polarity: Polarity = "bright",
    backend: Backend = "auto",
) -> Tensor:
    """Return x with its lines enhanced: PCE-Palm's line feature enhancement block.

    x (N, C, H, W), scale (C,) -> (N, C, H, W) in x's dtype. With m the plane's mean, "bright" is
    `x + scale * line_energy(x - m)`, the paper's Eq. 2; "dark" is `x - scale * line_energy(m - x)`,
    which suits palm images.
    """
    check_image(x)
    check_beside("scale", scale, x.shape[1:2], x)
    options = lfeb_options(kernel_size, directions, dilation, polarity, backend)
    dark = polarity == "dark"
    if filters.to_onnx():
        return filters.enhanced(x, scale.to(sum_dtype(x)), line_filter(*options[:-1]), dark)[0].to(
            x.dtype
        )
    out: Tensor = filter_primitives.enhance(x, scale, dark, wants_grad(x, scale), *options)[0]
    return out
