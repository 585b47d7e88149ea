"""Training and generating on a real GPU. `make gpu-report` runs these."""

import json

import pytest
import torch

from fastpalm.generate import Sampling, open_stream
from fastpalm.runs import load_model
from fastpalm.train import Saving, Speed, train
from fastpalm.train.catalogue import RECIPES
from tests.generate.runs import GENERATORS
from tests.train.tiny import tiny
from tests.train.toy import StopAt, write_set

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_cuda_graph_takes_the_steps_of_plain_launches(recipe, tmp_path):
    palms = write_set(tmp_path / "palms")

    def losses(name, graphs, **more):
        options = tiny(recipe) | {"steps": 12, "saving": Saving(1, 0), "device": "cuda"} | more
        speed = Speed("float32", compile=False, graphs=graphs)
        train(recipe, palms, tmp_path / name, preset="small", speed=speed, **options)
        rows = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return [x for row in rows for key, x in row.items() if key != "images_per_second"]

    with pytest.raises(KeyboardInterrupt):
        losses("replayed", True, observer=StopAt(6, recipe))
    assert losses("replayed", True) == pytest.approx(losses("plain", False), rel=0.05, abs=0.01)
    assert all(x.isfinite().all() for x in load_model(tmp_path / "replayed").state_dict().values())


@pytest.mark.parametrize(
    "recipes", [*GENERATORS.values(), ("recognizer",), ("vpem",)], ids=lambda names: names[0]
)
def test_the_cuda_defaults_train_and_draw_what_a_cpu_draws(recipes, tmp_path):
    """That is bfloat16, compiled and replayed."""
    palms, runs = write_set(tmp_path / "palms"), [tmp_path / name for name in recipes]
    for run in runs:
        train(run.name, palms, run, preset="small", device="cuda", **tiny(run.name) | {"steps": 6})
        assert all(x.isfinite().all() for x in load_model(run).state_dict().values())
    if recipes in GENERATORS.values():
        found = open_stream(runs, device="cuda")(range(4), [0] * 4).cpu()
        exact = open_stream(runs, sampling=Sampling(precision="float32"))(range(4), [0] * 4)
        assert (found - exact).abs().mean() < 0.02
