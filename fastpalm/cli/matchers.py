"""What `--model` chooses."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from fastpalm.metrics import Matcher


def matcher_of(run: Path | None, device: "torch.device") -> "Matcher":
    """Return a run's recognizer, or else the code matcher, which needs no training library."""
    from fastpalm.metrics import CodeMatcher

    if run is None:
        return CodeMatcher()

    from fastpalm.runs import load_model

    matcher: Matcher = load_model(run, device, recipe="recognizer")
    return matcher
