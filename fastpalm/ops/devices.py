"""Devices by name, "auto" among them."""

import torch

from fastpalm.ops.backends import auto_backend


def devices() -> list[torch.device]:
    """Return this machine's devices that fastpalm has kernels for, the CPU first."""
    gpus = (torch.device("cuda", index) for index in range(torch.cuda.device_count()))
    return [torch.device("cpu"), *gpus] if torch.cuda.is_available() else [torch.device("cpu")]


def pick_device(name: str | torch.device) -> torch.device:
    """Return the device of that name; for "auto", a GPU that runs our kernels, else the CPU."""
    if name == "auto":
        fast = (gpu for gpu in devices()[1:] if auto_backend(gpu) != "reference")
        return next(fast, torch.device("cpu"))
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError):  # torch raises each, by device and build
        choices = ", ".join(map(str, devices()))
        raise ValueError(f"device {str(name)!r} is not available: choose auto, {choices}") from None
    return probe.device
