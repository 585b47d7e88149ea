"""The processes that share one run under `torchrun`."""

import contextlib
import importlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from fastpalm.ops.devices import pick_device

_PATIENCE = timedelta(hours=1)  # one process may be decoding a large set, or compiling


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.size > 1 and tensors:
            flat = torch.cat([tensor.reshape(-1) for tensor in tensors]).div_(self.size)
            dist.all_reduce(flat)
            parts = zip(torch.split(flat, [x.numel() for x in tensors]), tensors, strict=True)
            torch._foreach_copy_(list(tensors), [part.view(x.shape) for part, x in parts])

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Return every process's tensor, by rank."""
        if self.size == 1:
            return [tensor]
        sent = tensor.to(self.device).contiguous()
        copies = [torch.empty_like(sent) for _ in range(self.size)]
        dist.all_gather(copies, sent)
        return copies

    def opinions(self, value: int) -> list[int]:
        """Return every process's value, by rank, once all have come this far."""
        return [int(x) for x in self.gather(torch.tensor([value]))]


@contextlib.contextmanager
def joined(name: str | torch.device) -> Iterator[Team]:
    """Join the processes that `torchrun` started, if any. Each takes a GPU of its own."""
    on_gpus = str(name) in ("auto", "cuda") and torch.cuda.is_available()
    if on_gpus and "LOCAL_RANK" in os.environ:
        if (index := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise ValueError(f"more processes than this machine's {torch.cuda.device_count()} GPUs")
        name = f"cuda:{index}"
    device = pick_device(name)
    with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
        if ours := int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
            # Imported later, as optimizers do, it would hold the group in its default arguments.
            # The group's threads would then outlive it, and might abort the process at its exit.
            importlib.import_module("torch.distributed.nn")
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
        shared = dist.is_available() and dist.is_initialized()
        yield Team(device, dist.get_rank(), dist.get_world_size()) if shared else Team(device)
        if ours:  # not after an error, when it would wait for processes that wait for this one
            dist.destroy_process_group()
