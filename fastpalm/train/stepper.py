"""Takes a recipe's steps as fast as the device allows."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fastpalm.models.precision import autocast
from fastpalm.speed_options import Speed
from fastpalm.synth.randomness import stream_salt
from fastpalm.train.batches import TrainingData
from fastpalm.train.recipe import Recipe, Tensors
from fastpalm.train.replay import Replay

_MOST_GRAPHS = 64  # of one class of network: past its limit, torch.compile gives up


def reseed(device: torch.device, seed: int, purpose: str) -> None:
    """Seed the default generators that work on this device draws from."""
    key = stream_salt(seed, purpose) % 2**63
    torch.default_generator.manual_seed(key)
    if device.type == "cuda":
        torch.cuda.manual_seed(key)


@contextlib.contextmanager
def tuned_for(device: torch.device) -> Iterator[None]:
    """Hold the settings to build and step under, and then restore the caller's, and its seed."""
    import torch._dynamo
    import torch._functorch.config

    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            # Without the wrapper, torch 2.11 passes over a network that is a bare Sequential.
            torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS, wrap_top_frame=True),
            torch._functorch.config.patch(backward_pass_autocast="off"),  # as `_update` runs it
        ):
            yield
    finally:
        torch.backends.cudnn.benchmark = before


class Stepper:
    """Holds a recipe on its device, with its optimizers and the mean of its model's weights."""

    def __init__(self, recipe: Recipe[Any], data: TrainingData, steps: int, speed: Speed) -> None:
        self.recipe, self.data, self.steps, self.team = recipe, data, steps, data.team
        device, on_gpu = data.device, data.device.type == "cuda"
        alone_on_gpu = on_gpu and self.team.size == 1
        if speed.graphs and not alone_on_gpu:
            raise ValueError("--graphs is for one process on a GPU")
        replayed = alone_on_gpu if speed.graphs is None else speed.graphs
        recipe.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.mean = copy.deepcopy(recipe.model).requires_grad_(False) if recipe.config.ema else None
        self.optimizers = recipe.optimizers()
        self._groups = [group for x in self.optimizers.values() for group in x.param_groups]
        self._rates = [group["lr"] for group in self._groups]
        for group in self._groups:
            group.update(fused=True, foreach=False)
            if replayed:  # a graph reads the rate from memory
                group.update(lr=torch.full((), float(group["lr"]), device=device), capturable=True)
        self._precision = speed.precision
        if on_gpu if speed.compile is None else speed.compile:
            for network in recipe.networks():
                network.compile(dynamic=False)
        self._run: Callable[[Tensors], Tensors] = Replay(self.step_on) if replayed else self.step_on

    @property
    def model(self) -> Any:
        """The model as it would be saved."""
        return self.recipe.model if self.mean is None else self.mean

    def autocast(self) -> torch.autocast:
        return autocast(self.data.device, self._precision)

    def _update(self, optimizer: str, loss: Tensor) -> None:
        chosen = self.optimizers[optimizer]
        weights = [x for group in chosen.param_groups for x in group["params"] if x.requires_grad]
        with autocast(self.data.device, "float32"):
            torch.autograd.backward(loss, inputs=weights)
            self.team.average([weight.grad for weight in weights if weight.grad is not None])
            chosen.step()
        chosen.zero_grad()

    def step_on(self, batch: Tensors) -> Tensors:
        """Do the part of a step that a graph records."""
        with self.autocast():
            losses = self.recipe.step(batch, self._update)
        return {name: loss.detach().float() for name, loss in losses.items()}

    @torch.no_grad()
    def _follow(self, step: int) -> None:
        if self.mean is not None:
            model, decay = self.recipe.model, min(self.recipe.config.ema, (1 + step) / (10 + step))
            torch._foreach_lerp_(list(self.mean.parameters()), list(model.parameters()), 1 - decay)
            if buffers := list(model.buffers()):
                torch._foreach_copy_(list(self.mean.buffers()), buffers)

    def batch_of(self, step: int) -> Tensors:
        reseed(self.data.device, self.recipe.config.seed, f"step {step} {self.team.rank}")
        return self.recipe.draw(self.data, step, self.steps)

    def __call__(self, step: int) -> tuple[list[str], Tensor]:
        """Take a step, and return its losses' names and values, which stay on the device."""
        factor = self.recipe.rate(step, self.steps)
        for group, rate in zip(self._groups, self._rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)
            else:
                group["lr"] = rate * factor
        losses = self._run(self.batch_of(step))
        self._follow(step)
        return list(losses), torch.stack(list(losses.values()))
