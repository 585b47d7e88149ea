import contextlib
import itertools
import platform
from dataclasses import dataclass
from importlib import metadata

from fastpalm import __version__
from fastpalm.cli.terminal import counted, say

_OPTIONAL = ("triton", "cupy-cuda12x", "cupy-cuda13x", "diffusers", "timm")


@dataclass(frozen=True)
class Args:
    """Show versions, devices, the backend that the ops use on each, and why not a faster one."""


def run(args: Args) -> int:
    import cv2
    import numpy
    import torch

    from fastpalm import ops
    from fastpalm.ops import cpu
    from fastpalm.ops.backends import auto_backend, faster_backends, obstacle
    from fastpalm.ops.devices import devices

    versions = {"fastpalm": __version__, "Python": platform.python_version()}
    versions |= {"torch": torch.__version__, "NumPy": numpy.__version__, "OpenCV": cv2.__version__}
    for name in _OPTIONAL:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    say(", ".join(f"{name} {version}" for name, version in versions.items()))

    for device in devices():
        backend = auto_backend(device)
        say("")
        if device.type == "cpu":
            say(f"cpu: {platform.machine()}, {counted(torch.get_num_threads(), 'thread')}")
        else:
            major, minor = torch.cuda.get_device_capability(device)
            say(f"{device}: {torch.cuda.get_device_name(device)}, sm_{major}{minor}")
        if backend == "cpu":
            available = ", ".join(cpu.instruction_sets())
            say(f"  C++ core, instruction set {cpu.instruction_set()} (of {available})")
        for name in ops.__all__:
            if name.islower():
                say(f"  {name:<20}{auto_backend(device, drawing=name.startswith('rasterize'))}")
        for faster in itertools.takewhile(backend.__ne__, faster_backends(device)):
            say(f"  not the faster {faster} backend: {obstacle(faster, device)}")
    if not torch.cuda.is_available():
        cause = "torch finds no NVIDIA GPU" if torch.version.cuda else "torch is built without CUDA"
        say("")
        say(f"cuda: not available, and so neither are the triton and cuda backends: {cause}")
    say("")
    say("The ops' GPU kernels have run on an H100. Training and generating have not run on a GPU.")
    say("float64, and devices not listed here, use the reference backend.")
    return 0
