"""How training steps are run. Apart from the loop, so that a command's help needs no torch."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "bfloat16", "float32"]


@dataclass(frozen=True)
class Speed:
    """How steps are run. These may change when a run resumes."""

    precision: Precision = "auto"
    """auto is bfloat16 where the device has it in hardware."""
    compile: bool | None = None
    """Run the networks through torch.compile. By default on a GPU."""
    graphs: bool | None = None
    """Replay each step as one CUDA graph. By default on a GPU that trains alone."""
