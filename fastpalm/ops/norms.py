"""The U-Net's GroupNorm, scale, shift and SiLU fused. Apart, they are a third of a CPU's step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.ops.backends import core_is_chosen
from fastpalm.ops.cpu.loader import core
from fastpalm.ops.registry import primitive

_LANES = 16


def _dense(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.channels_last)


def _batch(x: Tensor, scale: Tensor, shift: Tensor, moments: Tensor, groups: int) -> Any:
    images, channels, height, width = x.shape
    addresses = (tensor.data_ptr() for tensor in (x, scale, shift, moments))
    halved = x.dtype == torch.bfloat16
    return core().NormedBatch(*addresses, halved, images, height * width, channels, groups)


def _fill(outputs: Any, x: Tensor, scale: Tensor, shift: Tensor, groups: int, eps: float) -> None:
    (out, moments), x, scale, shift = outputs, _dense(x), scale.contiguous(), shift.contiguous()
    batch = _batch(x, scale, shift, moments, groups)
    core().normed_silu(batch, eps, out.data_ptr(), torch.get_num_threads())


def _save(ctx: Any, args: Any, outputs: Any) -> None:
    ctx.mark_non_differentiable(outputs[1])
    ctx.save_for_backward(*args[:3], outputs[1])
    ctx.groups = args[3]


_fused = primitive(
    "normed_silu(Tensor x, Tensor scale, Tensor shift, int groups, float eps) -> (Tensor, Tensor)",
    lambda x, scale, *_: (_like(x), scale.new_empty((x.shape[0], 2, x.shape[1]))),
    _fill,
    _save,
    lambda ctx, grad, _: _fused_backward(grad, *ctx.saved_tensors, ctx.groups),
)


def _fill_backward(outputs: Any, grad: Tensor, x: Tensor, *args: Any) -> None:
    grad, x = _dense(grad), _dense(x)
    scale, shift, moments = (rows.contiguous() for rows in args[:3])
    batch = _batch(x, scale, shift, moments, args[3])
    addresses = (tensor.data_ptr() for tensor in (grad, *outputs))
    core().normed_silu_backward(batch, *addresses, torch.get_num_threads())


_fused_backward: Callable[..., Any] = primitive(
    "normed_silu_backward(Tensor grad, Tensor x, Tensor scale, Tensor shift, Tensor moments,"
    " int groups) -> (Tensor, Tensor, Tensor)",
    lambda _grad, x, scale, *_: (_like(x), *(scale.new_empty(scale.shape) for _ in range(2))),
    _fill_backward,
)


def normed_silu(x: Tensor, norm: torch.nn.GroupNorm, modulation: Tensor | None = None) -> Tensor:
    """Return silu(norm(x) * (1 + scale) + shift), where `modulation` (N, 2C) is scale and shift."""
    fuses = (
        not torch.compiler.is_compiling()  # which fuses them itself, on a GPU too
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.shape[1] == norm.num_channels
        and not x.shape[1] % _LANES
        and x.numel()
        and core_is_chosen(x)
    )
    if not fuses:
        x = F.group_norm(x, norm.num_groups, norm.weight, norm.bias, norm.eps)
        if modulation is not None:
            scale, shift = modulation[:, :, None, None].chunk(2, 1)
            x = x * (1 + scale) + shift
        return F.silu(x)
    gain, bias = norm.weight.float(), norm.bias.float()
    if modulation is not None:
        scale, shift = modulation.float().chunk(2, 1)
        gain, bias = gain.addcmul(gain, scale), shift.addcmul(bias, 1 + scale)
    rows = (row.expand(x.shape[:2]) for row in (gain, bias))
    out: Tensor = _fused(x, *rows, norm.num_groups, norm.eps)[0]
    return out
