"""The recognizer's loss, schedules and training, and the commands that use its runs."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch

from fastpalm.cli import main
from fastpalm.data import find_palms, load_palms
from fastpalm.metrics import verification
from fastpalm.runs import load_model
from fastpalm.synth import crease_palms
from fastpalm.train import Reading, train
from fastpalm.train.batches import DataFacts, TrainingData
from fastpalm.train.muon import Muon
from fastpalm.train.plans import Plan
from fastpalm.train.processes import joined
from fastpalm.train.recipes.recognizer import RecognizerRecipe, with_margin
from tests.train.tiny.recognizer import CHANGES, OTHER
from tests.train.toy import write_set

SMALL = replace(RecognizerRecipe.presets["small"], **CHANGES)
PAPER = RecognizerRecipe.presets["paper"]


def recipe_of(config, identities=3, **changes):
    return RecognizerRecipe(replace(config, **changes), DataFacts(identities, 1, 1, 100))


def arrows(*degrees):
    angles = torch.tensor(degrees).deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


def loss_of(recipe, embeddings, labels):
    recipe.model = torch.nn.Identity()
    with torch.autocast("cpu"):
        batch = {"images": embeddings, "labels": torch.tensor(labels)}
        return recipe.step(batch, lambda *_: None)["arcface"].item()


def test_arcface_by_hand():
    recipe = recipe_of(SMALL, centres="learned", margin=0.5, scale=2.0, impostor_weight=1.0)
    recipe.centres.data = 3 * arrows(0.0, 90.0, 180.0)
    # At 60 degrees: cos(1.0472 + 0.5) = 0.02360, against 0.86603 and -0.5.
    near = math.log(math.exp(0.04719) + math.exp(1.73205) + math.exp(-1)) - 0.04719
    # Opposite its centre, and so past the turn: -cos(pi + 0.5) - 2 = -1.12242, against 1 and 0.
    far = math.log(math.exp(-2.24483) + math.exp(2) + 1) + 2.24483
    assert loss_of(recipe, arrows(60.0, 0.0), [0, 2]) == pytest.approx((near + far) / 2, abs=1e-4)


def test_pairs_are_each_others_centres_and_a_palm_is_never_its_own_rival():
    recipe = recipe_of(SMALL, margin=0.0, scale=2.0, impostor_weight=3.0)
    embeddings = arrows(0.0, 60.0, 90.0, 150.0)
    rivals = [(0, -0.86603), (0.86603, 0), (0, 0.86603), (-0.86603, 0)]
    losses = [math.log(math.e + math.exp(6 * a) + math.exp(6 * b)) - 1 for a, b in rivals]
    assert loss_of(recipe, embeddings, [0, 0, 1, 1]) == pytest.approx(np.mean(losses), abs=1e-4)
    assert loss_of(recipe, embeddings, [1, 1, 1, 1]) == 0


def test_the_margin_falls_all_the_way_and_has_a_gradient_at_both_ends():
    cosines = torch.linspace(0, math.pi, 200).cos().requires_grad_()
    logits = with_margin(cosines, 0.5)
    assert (logits.diff() < 0).all()
    assert torch.autograd.grad(logits.sum(), cosines)[0].isfinite().all()


def test_both_papers_schedules():
    for streamed, epochs in ((True, 25), (False, 50)):
        config = RecognizerRecipe.defaults("paper", init=None, streamed=streamed)
        assert config.epochs == epochs
        recipe, steps = recipe_of(config, size=16), epochs * 1000
        rates = [
            config.rate * recipe.rate(x, steps) for x in (0, 1000, 500 + steps // 2, steps - 1)
        ]
        assert rates == pytest.approx([1e-5, 1e-2, (1e-2 + 1e-6) / 2, 1e-6], rel=1e-3)
    recipe = recipe_of(PAPER, size=16, schedule="steps", warmup=0.0)
    assert [recipe.rate(x, 30) for x in range(30)] == pytest.approx(
        [1] * 20 + [0.1] * 5 + [0.01] * 5
    )


def test_a_small_run_counts_a_set_in_epochs_and_a_stream_in_steps(runs):
    for init in (None, runs / "first"):
        assert Plan.of("recognizer", ["set"], "small", init).config.steps is None
        assert Plan.of("recognizer", ["set", "synth:veins"], "small", init).config.steps <= 2500


@pytest.mark.parametrize("shape", [(6, 2, 3, 3), (20, 4, 1, 1)])
def test_muon_is_torchs_on_the_flattened_weight(shape):
    torch.manual_seed(0)
    ours = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    theirs = ours.detach().flatten(1).clone().requires_grad_()
    peer = torch.optim.Muon([theirs], 0.1, 0.2, 0.9, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon([ours], 0.1, 0.2), peer
    for _ in range(4):
        theirs.grad = torch.randn_like(theirs)
        ours.grad = torch.empty_like(ours).copy_(theirs.grad.view(shape))
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.flatten(1), theirs, atol=6e-3, rtol=0)  # torch's is in bfloat16


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": 40}, "multiple of 16"),
        ({"batch": 2}, "batch must be at least 4"),
        ({"margin": 2.0}, "margin must be from"),
        ({"rate": 0.0}, "rate must be from"),
        ({"widths": (8, 8)}, "length of widths"),
        ({"optimizer": "lion"}, "optimizer must be one of"),
        ({"pretrained": True}, "only timm's"),
        ({"identities": 1}, "at least two palms"),
        ({"identities": 10**8, "centres": "learned"}, "too many to learn"),
    ],
)
def test_nonsense_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        recipe_of(SMALL, **changes)


def test_pretrained_weights_are_asked_for_only_by_training(monkeypatch, tmp_path):
    create, asked = timm.create_model, []

    def offline(name, pretrained, **options):
        model = create(name, **options)
        if pretrained:
            asked.append(name)
            model.conv1[0].weight.data.fill_(0.25)
        return model

    monkeypatch.setattr(timm, "create_model", offline)
    options = {"backbone": "test_resnet", "pretrained": True, "steps": 1, "batch": 4, "size": 32}
    train("recognizer", "synth:creases", tmp_path, preset="small", rate=1e-9, **options)
    assert (load_model(tmp_path).backbone.body.conv1[0].weight - 0.25).abs().max() < 1e-6
    assert asked == ["test_resnet"]


def test_pairs_are_two_images_of_one_identity_in_sets_and_streams(tmp_path):
    folder = write_set(write_set(tmp_path, palms=2, shots=3) / "more", palms=1, shots=1).parent
    (folder / "more/p0").rename(folder / "single")
    plan = Plan.of("recognizer", [folder, "synth:creases"], "small", None, Reading(ids=3))
    with joined("cpu") as team:
        data = TrainingData(plan.changed(**CHANGES).sources(team), team, batch=63)
    found = set()
    for step in range(3):
        batch = data.pairs(step)
        assert len(batch.images) == 64
        assert torch.equal(batch.labels[::2], batch.labels[1::2])
        found |= set(map(tuple, batch.indices.view(-1, 2).tolist()))
    palms = [(0, 1, 2), (3, 4, 5)]
    wanted = {(a, b) for palm in palms for a in palm for b in palm if a != b} | {(6, 6)}
    assert {pair for pair in found if pair[0] < 7} == wanted
    assert all(a != b for a, b in found - wanted)


def test_a_short_run_learns_to_tell_new_identities_apart(tmp_path):
    ids = torch.arange(120) // 2
    images = crease_palms(ids, torch.arange(120), seed=9)

    def error(steps):
        options = {"steps": steps, "batch": 32, "widths": (32, 32, 64)}
        run = train("recognizer", "synth:creases", tmp_path / str(steps), preset="small", **options)
        return verification(load_model(run.path).encode(images), ids).eer

    assert error(100) < error(1) / 2


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    palms, brief = write_set(folder / "set", palms=5), {"steps": 2, "batch": 4}
    train("recognizer", "synth:veins", folder / "first", preset="small", **brief, **CHANGES)
    tuning = {"init": folder / "first", "reading": Reading(palms="1-2"), "rate": 1e-6}
    train("recognizer", [palms, "synth:creases"], folder / "tuned", **tuning, **brief)
    train("recognizer", palms, folder / "other", preset="small", **brief, **CHANGES | OTHER)
    return folder


@pytest.fixture
def fastpalm(runs, monkeypatch, capsys):
    monkeypatch.chdir(runs)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_fine_tuning_takes_the_network_and_its_weights(runs):
    first, tuned = (load_model(runs / name) for name in ("first", "tuned"))
    assert tuned.spec == first.spec
    assert tuned.name != first.name
    torch.testing.assert_close(
        list(tuned.parameters()), list(first.parameters()), atol=1e-5, rtol=0
    )


def test_eval_names_trained_palms_and_compare_keeps_to_its_model(fastpalm):
    status, out, err = fastpalm("eval set --model tuned --json tuned.json")
    assert (status, err) == (0, "")
    assert "tuned was trained on 2 palms of these (p0, p1)" in out
    found, model = json.loads(Path("tuned.json").read_text()), load_model("tuned")
    assert (found["trained_palms"], found["matcher"]) == (["p0", "p1"], model.name)
    palms = load_palms(find_palms("set"), model.size)
    embeddings = model.encode(palms.images)
    assert found["eer"] == pytest.approx(verification(embeddings, palms.labels).eer)
    assert "was trained" not in fastpalm("eval set --model tuned --palms 3-5")[1]

    pair = "compare set/p0/0.png set/p0/1.png --calibration tuned.json --far 1e-2"
    score = float(fastpalm(f"{pair} --model tuned")[1].split()[0])
    assert score == pytest.approx(float(embeddings[0] @ embeddings[1]), abs=1e-5)
    for other in ("--model first", ""):
        status, _, err = fastpalm(f"{pair} {other}")
        assert status == 1
        assert f"tuned.json is for '{model.name}'" in err
    assert "set is not a trained run" in fastpalm("eval set --model set")[2]


@pytest.mark.parametrize("run", ["tuned", "other"])
def test_onnx_gives_the_models_embeddings(fastpalm, run):
    status, _, err = fastpalm(f"export {run} model.onnx")  # the second replaces the first
    assert (status, err) == (0, "")
    assert b"site-packages" not in Path("model.onnx").read_bytes()
    model, session = load_model(run), onnxruntime.InferenceSession("model.onnx")
    assert session.get_modelmeta().custom_metadata_map["matcher"] == model.name
    for count in (1, 5):
        images = crease_palms(range(count), range(count), size=model.size)
        (found,) = session.run(["embeddings"], {"images": images.numpy()})
        np.testing.assert_allclose(found, model.encode(images), atol=1e-4)


def test_export_replaces_nothing_else(fastpalm):
    status, _, err = fastpalm("export first first/model.safetensors")
    assert status == 1
    assert "was not written by `fastpalm export`" in err
