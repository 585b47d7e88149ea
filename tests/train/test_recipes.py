"""What holds for every recipe."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fastpalm.bench.recipe_cases import ready_stepper
from fastpalm.cli import train as command
from fastpalm.runs import load_model
from fastpalm.runs.weights import MODELS
from fastpalm.train import Speed, train
from fastpalm.train.catalogue import RECIPES
from fastpalm.train.checkpoints import progress_of
from fastpalm.train.plans import Plan
from fastpalm.train.stepper import Stepper, tuned_for
from tests.train.tiny import switched_on, tiny
from tests.train.toy import OFTEN, StopAt, write_set

CPU = torch.device("cpu")
every_recipe = pytest.mark.parametrize("recipe", RECIPES)


@pytest.fixture(scope="module")
def palms(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("palms"))


def test_each_recipe_has_a_model_and_a_command():
    assert list(RECIPES) == list(MODELS) == list(command.RECIPES)


@every_recipe
def test_resumes_bit_for_bit(recipe, palms, tmp_path, monkeypatch):
    options = {"preset": "small", "saving": OFTEN, "device": "cpu", **tiny(recipe)}
    whole = train(recipe, palms, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, palms, tmp_path / "broken", observer=StopAt(3, recipe), **options)
    assert progress_of(tmp_path / "broken")["step"] == 2
    assert train(recipe, palms, tmp_path / "broken", **options).digest == whole.digest
    addresses = []
    with monkeypatch.context() as patch:  # a CUDA graph holds them
        patch.setattr(
            Stepper,
            "_follow",
            lambda self, _: addresses.append([x.data_ptr() for x in self.recipe.buffers()]),
        )
        train(recipe, palms, tmp_path / "plain", **options | {"ema": 0.0})
    assert addresses[-1] == addresses[-4]
    assert all(x.isfinite().all() for x in load_model(whole.path).state_dict().values())


@pytest.fixture(scope="module")
def trained_by_two(palms, tmp_path_factory):
    out = tmp_path_factory.mktemp("two")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    words = ["-m", "tests.train.two_processes", palms, out]
    subprocess.run([*launch, *words], check=True, cwd=Path(__file__).parents[2], timeout=600)
    return out


def test_two_processes_stay_in_step_and_one_takes_over(trained_by_two, palms):
    for recipe in RECIPES:
        out = trained_by_two / recipe
        first, second = (json.loads((out / f"{rank}.json").read_text()) for rank in range(2))
        assert first["weights"] == second["weights"], recipe
        assert first["batch"] != second["batch"], recipe
        assert first["whole"] == first["resumed"], recipe
        same = {"format": 1, "batch": tiny(recipe)["batch"]}
        assert progress_of(out / "whole") == same | {"step": 4, "processes": 2}
        options = {"preset": "small", "device": "cpu", **tiny(recipe), "steps": 5}
        assert train(recipe, palms, out / "whole", **options).digest != first["whole"]
        assert progress_of(out / "whole") == same | {"step": 5, "processes": 1}


def test_two_processes_take_the_step_of_one_with_the_whole_batch(trained_by_two):
    found = json.loads((trained_by_two / "averaged.json").read_text())
    assert found["two"] == pytest.approx(found["one"], abs=1e-6)
    assert found["two"] != pytest.approx(found["before"], abs=1e-3)


@every_recipe
def test_the_paper_preset_takes_a_step(recipe, palms, tmp_path):
    plan = Plan.of(recipe, [palms], "paper")
    stepper = ready_stepper(plan.changed(batch=min(plan.config.batch, 2)), CPU, Speed(), tmp_path)
    before = [weight.clone() for weight in stepper.recipe.model.parameters()]
    assert stepper(0)[1].isfinite().all()
    assert not all(map(torch.equal, before, stepper.recipe.model.parameters()))


@every_recipe
def test_networks_compile_without_graph_breaks(recipe, palms, tmp_path):
    for changes in switched_on(recipe):
        torch.compiler.reset()
        graphs, plan = [], Plan.of(recipe, [palms], "small").changed(**changes)
        stepper = ready_stepper(plan, CPU, Speed(), tmp_path)
        networks = list(stepper.recipe.networks())
        inside = {weight for network in networks for weight in network.parameters()}
        assert {x for x in stepper.recipe.parameters() if x.ndim == 4} <= inside

        def backend(graph, _inputs, graphs=graphs):
            graphs.append(graph)
            return graph

        with tuned_for(CPU):
            for network in networks:
                network.compile(backend=backend, fullgraph=True, dynamic=False)
            stepper(0)
            compiled = len(graphs)
            assert stepper(1)[1].isfinite().all()
        assert 0 < compiled == len(graphs)
        assert len(graphs) <= 3 * len(networks)  # whole networks, in each way that they are called


class Launches(TorchDispatchMode):
    """Lists a step's ops, and those with a tensor that is not on the device."""

    def __init__(self, device):
        super().__init__()
        self.device, self.ops, self.strays = device, [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = None if op.name().endswith("tensor_lr") else op(*args, **kwargs or {})  # no fake
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        if op.namespace != "prim":
            if any(x.device != self.device and x.numel() for x in tensors):
                self.strays.append(op)
            self.ops.append((op, [x.shape for x in tensors]))
        return result


def faked(tensor, device):
    fake = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
    return nn.Parameter(fake, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else fake


def pretend_backward(_loss, inputs, **_):
    for weight in inputs:
        weight.grad = torch.empty_like(weight)


@every_recipe
@pytest.mark.parametrize("name", ["cuda:0", "cpu"])
def test_a_step_reads_nothing_back_and_repeats_its_launches(
    recipe, name, palms, tmp_path, monkeypatch
):
    """A fake tensor has no values to read. Autograd needs a driver, so its part is on the CPU."""
    device = torch.device(name)
    if device.type == "cuda":
        monkeypatch.setattr(torch.autograd, "backward", pretend_backward)
        monkeypatch.setattr("fastpalm.train.stepper.Replay", lambda step: step)
    for changes in switched_on(recipe):
        plan = Plan.of(recipe, [palms], "small").changed(**changes | {"ema": 0.0})
        real = ready_stepper(plan, CPU, Speed(), tmp_path)
        batches = [real.batch_of(step) for step in (0, 1, 3)]
        helpers = [x.__self__ for x in vars(real.recipe).values() if inspect.ismethod(x)]
        modules = {x for network in (real.recipe, *helpers) for x in network.modules()}
        with FakeTensorMode(allow_non_fake_inputs=True):
            for module in modules:
                for held in (module._parameters, module._buffers):
                    held |= {key: faked(x, device) for key, x in held.items() if x is not None}
            real.data.device = device
            monkeypatch.setattr(real.recipe, "to", lambda *_, real=real, **__: real.recipe)
            speed = Speed("float32", compile=False, graphs=device.type == "cuda")
            stepper = Stepper(real.recipe, real.data, 4, speed)
            batches = [{key: faked(x, device) for key, x in batch.items()} for batch in batches]
            launches = [Launches(device) for _ in batches]
            for batch, listing in zip(batches, launches, strict=True):
                with listing:
                    stepper.step_on(batch)
        assert launches[1].ops == launches[2].ops  # the first makes the optimizers' state
        assert not launches[1].strays
        assert not any("lift_fresh" in str(op) for op, _ in launches[1].ops)  # a Python value
        assert any("fused" in str(op) for op, _ in launches[0].ops)
