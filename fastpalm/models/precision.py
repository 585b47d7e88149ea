"""When to compute in bfloat16, or in bytes."""

from typing import get_args

import torch

from fastpalm.ops.checks import check_choice
from fastpalm.speed_options import Precision


def has_fast_bfloat16(device: torch.device) -> bool:
    """Other devices emulate it, more slowly than they do float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_byte_products(device: torch.device) -> bool:
    """Without these instructions torch multiplies bytes in a plain loop, slower than floats."""
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        and bool(torch.backends.mkldnn.enabled)
        and bool(torch.cpu.get_capabilities().get("avx512_vnni"))
    )


def autocast(device: torch.device, precision: Precision = "auto") -> torch.autocast:
    """Return a context that sets the precision, whatever the caller's is."""
    check_choice("precision", precision, get_args(Precision))
    halved = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    # A cache of cast weights would outlive an optimizer's step, and break a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=halved, cache_enabled=False)
