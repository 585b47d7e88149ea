"""Run by torchrun: trains each recipe, and writes down what each process ended with."""

import contextlib
import hashlib
import json
import sys
from pathlib import Path

import torch

from fastpalm.train import Speed, train, trainer
from fastpalm.train.catalogue import RECIPES
from fastpalm.train.plans import Plan
from fastpalm.train.processes import Team, joined
from tests.train import toy
from tests.train.tiny import tiny
from tests.train.toy import OFTEN


def digest(tensors):
    return hashlib.sha256(b"".join(x.detach().numpy().tobytes() for x in tensors)).hexdigest()


def train_each(palms, out, team):
    steppers, run_steps = [], trainer.run_steps
    trainer.run_steps = lambda stepper, *rest: (steppers.append(stepper), run_steps(stepper, *rest))
    for recipe in RECIPES:
        folder = out / recipe
        options = {"preset": "small", "saving": OFTEN, "device": "cpu", **tiny(recipe)}
        found = {"whole": train(recipe, palms, folder / "whole", **options).digest}
        found["weights"] = digest(steppers[-1].recipe.parameters())
        found["batch"] = digest(steppers[-1].batch_of(0).values())
        with contextlib.suppress(KeyboardInterrupt):
            train(recipe, palms, folder / "broken", observer=toy.StopAt(3, recipe), **options)
        found["resumed"] = train(recipe, palms, folder / "broken", **options).digest
        (folder / f"{team.rank}.json").write_text(json.dumps(found))


def averaged(palms, out, team):
    """A loss that is a mean over images has the same gradient however they are shared out."""
    toy.install()
    plan, found = Plan.of("palm-gan", [palms], "small"), {}
    for name, members in (("one", Team(team.device)), ("two", team)):
        stepper = plan.stepper(plan.sources(members), members, Speed("float32"), 4)
        critic = stepper.recipe.critic
        found["before"] = critic.weight.flatten().tolist()
        stepper._update("critic", 100 * critic(stepper.batch_of(0)["images"]).square().mean())
        found[name] = critic.weight.flatten().tolist()
    if team.leads:
        (out / "averaged.json").write_text(json.dumps(found))


if __name__ == "__main__":
    with joined(torch.device("cpu")) as team:
        train_each(*map(Path, sys.argv[1:]), team)
        averaged(*map(Path, sys.argv[1:]), team)
    # A thread of Gloo's that outlives the group may abort the process as Python ends.
    assert not [x for x in Path("/proc/self/task").glob("*/comm") if "gloo" in x.read_text()]
