"""All that a run needs to go on, in one file that is replaced whole."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fastpalm.runs.tensor_files import read_description, read_tensors, write_tensors
from fastpalm.runs.weights import CHECKPOINT
from fastpalm.train.recipe import Tensors
from fastpalm.train.stepper import Stepper


def progress_of(folder: Path) -> dict[str, Any]:
    """Return the checkpoint's `step`, `batch` and `processes`, or nothing where there is none."""
    return read_description(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else {}


def _own_buffers(stepper: Stepper) -> list[str]:
    """Name the state that differs between processes, such as a pool of past fakes."""
    saved = stepper.recipe.state_dict()
    return [name for name, _ in stepper.recipe.named_buffers() if name in saved]


def _optimized(stepper: Stepper) -> dict[str, tuple[Tensor, dict[Tensor, Any]]]:
    names = {weight: name for name, weight in stepper.recipe.named_parameters()}
    return {
        f"optimizer/{name}/{names[weight]}": (weight, optimizer.state)
        for name, optimizer in stepper.optimizers.items()
        for group in optimizer.param_groups
        for weight in group["params"]
    }


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def save_checkpoint(folder: Path, stepper: Stepper, step: int) -> None:
    """Every process calls this. State that is not finite raises, and replaces nothing."""
    team, state = stepper.team, stepper.recipe.state_dict()
    tensors = _prefixed("recipe", state)
    if stepper.mean is not None:
        tensors |= _prefixed("mean", stepper.mean.state_dict())
    for prefix, (weight, moments) in _optimized(stepper).items():
        tensors |= _prefixed(prefix, moments.get(weight, {}))
    for name in _own_buffers(stepper):
        for rank, buffer in enumerate(team.gather(state[name])[1:], 1):
            tensors[f"rank {rank}/{name}"] = buffer
    finite = torch.stack([tensor.isfinite().all().to(team.device) for tensor in tensors.values()])
    if not finite.all():
        name = list(tensors)[int(finite.int().argmin())]
        raise FloatingPointError(f"{name} is not finite after step {step:,}")
    if team.leads:
        about = {"step": step, "batch": stepper.recipe.config.batch, "processes": team.size}
        write_tensors(folder / CHECKPOINT, tensors, about)


def load_checkpoint(folder: Path, stepper: Stepper) -> None:
    parts: dict[str, Tensors] = {}
    for name, tensor in read_tensors(folder / CHECKPOINT).items():
        prefix, _, key = name.rpartition("/")
        parts.setdefault(prefix, {})[key] = tensor
    state = parts["recipe"] | parts.get(f"rank {stepper.team.rank}", {})
    stepper.recipe.load_state_dict(state)
    if stepper.mean is not None:
        stepper.mean.load_state_dict(parts["mean"])
    for prefix, (weight, moments) in _optimized(stepper).items():
        for key, tensor in parts.get(prefix, {}).items():
            # Fused optimizers walk memory in order, so a moment must lie as its weight does.
            like = weight if tensor.shape == weight.shape else tensor
            moments[weight][key] = torch.empty_like(like, device=weight.device).copy_(tensor)
