"""The loop, on a toy recipe: resuming, failing safely, and the run folder."""

import builtins
import errno
import json
import multiprocessing
import os
import random
import re
import shutil
import time

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fastpalm.cli import main
from fastpalm.data import find_palms, load_palms
from fastpalm.runs import load_model, read_run
from fastpalm.runs.seen import trained_palms
from fastpalm.train import Reading, Saving, Speed, train
from fastpalm.train.checkpoints import progress_of
from tests.train import toy
from tests.train.toy import OFTEN, StopAt


@pytest.fixture(autouse=True)
def _toy(monkeypatch):
    toy.install(monkeypatch.setitem)


@pytest.fixture(scope="module")
def palms(tmp_path_factory):
    return toy.write_set(tmp_path_factory.mktemp("palms"))


def run(data, out, **options):
    return train(
        "palm-gan", data, out, **{"preset": "small", "saving": OFTEN, "device": "cpu"} | options
    )


def logged(folder):
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [(row["step"], row["fit"]) for row in rows]


def test_a_run_folder_holds_what_the_manual_says(palms, tmp_path):
    made = run(palms, tmp_path)
    assert (made.recipe, made.preset) == ("palm-gan", "small")
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["steps"], manifest["settings"]["batch"]) == (12, 4)
    assert [step for step, _ in logged(tmp_path)] == [2, 4, 6, 8, 10, 12]
    assert logged(tmp_path)[-1][1] < logged(tmp_path)[0][1]
    assert (tmp_path / "samples" / "00000012.png").exists()
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(x.step, x.value) for x in board.Scalars("fit")] == logged(tmp_path)
    assert board.Images("samples")
    model = load_model(tmp_path)
    assert model.spec == toy.ToySpec(1, (4,))
    assert not model.training


def test_the_model_is_the_warmed_up_mean_of_past_weights(palms, tmp_path):
    def weights(steps, prefix):
        run(palms, tmp_path, steps=steps)
        return load_file(tmp_path / "checkpoint.safetensors")[f"{prefix}layers.0.weight"].clone()

    before, now = weights(3, "mean/"), weights(4, "recipe/model.")
    decay = 4 / 13
    expected = decay * before + (1 - decay) * now
    torch.testing.assert_close(load_model(tmp_path).layers[0].weight.detach(), expected)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_resumes_bit_for_bit(palms, tmp_path, precision):
    speed = Speed(precision)
    whole = run(palms, tmp_path / "whole", speed=speed, saving=Saving(2))
    for step in (1, 4, 7, 12):
        with pytest.raises(KeyboardInterrupt):
            run(palms, tmp_path / "broken", speed=speed, observer=StopAt(step))
    with pytest.raises(ValueError, match="is not finished"):
        load_model(tmp_path / "broken")
    assert run(palms, tmp_path / "broken", speed=speed).digest == whole.digest
    assert logged(tmp_path / "broken") == logged(whole.path)
    assert run(palms, tmp_path / "other", speed=speed, seed=1).digest != whole.digest


def _alone(*arguments, **options):
    torch.set_num_threads(1)
    toy.install()
    run(*arguments, **options)


def test_killed_at_any_moment_it_ends_with_the_same_weights(palms, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fastpalm.train", "torch._dynamo"])

    def start(out):
        process = context.Process(target=_alone, args=(palms, out), kwargs={"steps": 150})
        process.start()
        return process

    start(tmp_path / "whole").join()
    moments, out, reached = random.Random(0), tmp_path / "killed", []
    for _ in range(12):
        process = start(out)
        while process.is_alive() and progress_of(out).get("step", 0) <= max(reached, default=-1):
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
        process.join()
        reached.append(progress_of(out).get("step", 0))
    assert any(0 < step < 150 for step in reached)
    start(out).join()
    assert read_run(out).digest == read_run(tmp_path / "whole").digest
    assert logged(out) == logged(tmp_path / "whole")
    assert not list(out.glob(".fastpalm-partial*"))


def test_a_full_disk_loses_no_checkpoint(palms, tmp_path, monkeypatch):
    """The disk fills half way through each write of a resumed run in turn."""
    whole, begun = run(palms, tmp_path / "whole", steps=6), tmp_path / "begun"
    with pytest.raises(KeyboardInterrupt):
        run(palms, begun, steps=6, observer=StopAt(3))
    real_open, room = open, [0]

    class Filling:
        def __init__(self, file):
            self.file = file

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def __getattr__(self, name):
            return getattr(self.file, name)

        def write(self, data):
            room[0] -= 1
            if room[0] < 0:
                self.file.write(data[: len(data) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self.file.write(data)

    def filling(path, mode="r", *arguments, **options):
        file = real_open(path, mode, *arguments, **options)
        return file if "r" in mode else Filling(file)

    for writes in range(100):
        out, room[0] = shutil.copytree(begun, tmp_path / f"full{writes}"), writes
        with monkeypatch.context() as patch:
            patch.setattr(builtins, "open", filling)
            try:
                run(palms, out, steps=6)
                break
            except OSError as error:
                assert error.errno == errno.ENOSPC  # noqa: PT017
        assert progress_of(out)["step"] >= 2
        assert run(palms, out, steps=6).digest == whole.digest
        assert logged(out) == logged(whole.path)
    assert 10 < writes < 99


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(palms, tmp_path):
    with pytest.raises(FloatingPointError, match=r"'critic' is nan at step 8; .* step 6 is kept"):
        run(palms, tmp_path, fails_at=7)
    assert progress_of(tmp_path)["step"] == 6
    assert all(x.isfinite().all() for x in load_file(tmp_path / "checkpoint.safetensors").values())
    assert not (tmp_path / "model.safetensors").exists()


def test_weights_that_are_not_finite_are_never_saved(palms, tmp_path, monkeypatch):
    monkeypatch.setattr(toy.ToyRecipe, "rate", lambda _, step, steps: torch.inf if step == 3 else 1)
    monkeypatch.setattr(
        toy.ToyRecipe, "step", lambda self, batch, update: _fit(self, batch, update)
    )
    with pytest.raises(FloatingPointError, match=r"not finite after step 4; .* step 2 is kept"):
        run(palms, tmp_path)


def _fit(recipe, batch, update):
    update("model", loss := recipe.model(batch["images"]).square().mean())
    return {"fit": loss}


def test_a_run_grows_but_takes_no_other_settings_or_data(palms, tmp_path):
    out = tmp_path / "run"
    short = run(palms, out, steps=4)
    assert run(shutil.copytree(palms, tmp_path / "moved"), out, steps=4) == short
    for options, cause in [
        ({"steps": 3}, "has taken 4 steps"),
        ({"batch": 2}, "batch 4, not 2"),
        ({"reading": Reading(palms="1-2")}, "12 images of 3 palms"),
        ({"reading": Reading(palms="1-2"), "steps": 3}, "12 images of 3 palms"),
        ({"init": out}, "another folder than --init"),
        ({"steps": 5, "epochs": 1}, "not both"),
        ({"epochs": 1e308}, "epochs must be from"),
        ({"width": 1}, "setting must be one of"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run(palms, out, **options)
        assert read_run(out) == short
    assert run(palms, out, epochs=4).digest == run(palms, tmp_path / "long", steps=12).digest
    (out / "checkpoint.safetensors").unlink()
    assert run(palms, out).digest == read_run(tmp_path / "long").digest
    with pytest.raises(ValueError, match="give it as --init"):
        run(palms, out, steps=13)
    with pytest.raises(ValueError, match="must lie outside"):
        run(palms, palms / "run")
    with pytest.raises(ValueError, match="did not write"):
        run(palms, tmp_path / "moved")


def test_a_run_that_fails_at_once_leaves_its_folder_free(palms, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(palms, tmp_path, observer=StopAt(1))
    assert run(palms, tmp_path, batch=2).steps == 12


def test_a_run_knows_the_palms_that_it_and_its_parents_saw(palms, tmp_path):
    first = run(palms, tmp_path / "first", reading=Reading(palms="1"))
    second = run(palms, tmp_path / "second", reading=Reading(palms="3"), init=first.path, steps=1)
    copy = shutil.copytree(palms, tmp_path / "copy")
    for folder in (palms, copy):
        assert trained_palms(second.path, load_palms(find_palms(folder))) == ["p0", "p2"]
    other = toy.write_set(tmp_path / "other", seed=1)
    assert trained_palms(second.path, load_palms(find_palms(other))) == []
    assert str(palms) not in (second.path / "seen.json").read_text()


def test_training_leaves_the_callers_random_numbers_alone(palms, tmp_path):
    state = torch.get_rng_state()
    load_model(run(palms, tmp_path, steps=1).path)
    assert torch.equal(torch.get_rng_state(), state)


def test_damaged_and_foreign_models_are_refused(palms, tmp_path):
    model = run(palms, tmp_path, steps=1).path / "model.safetensors"
    with pytest.raises(ValueError, match="where a vpem run is needed"):
        load_model(model, recipe="vpem")
    with pytest.raises(ValueError, match="is not a model"):
        load_model(tmp_path / "checkpoint.safetensors")
    data = model.read_bytes()
    for changed, cause in [
        (data[:-9], "damaged"),
        (data.replace(b'format\\": 1', b'format\\": 2'), "newer fastpalm"),
        (data.replace(b"fastpalm", b"somebody"), "not written by"),
    ]:
        model.write_bytes(changed)
        with pytest.raises(ValueError, match=cause):
            load_model(tmp_path)


def test_the_command(palms, tmp_path, capsys):
    other = toy.write_set(tmp_path / "other", seed=1, channels=3)
    (other / "p0" / "bad.png").write_bytes(b"not a picture")
    words = ["train", "palm-gan", "--out", str(tmp_path / "run"), "--preset", "small"]
    words += [f"--data={palms}", str(other), "--palms", "1-2", "--device", "cpu"]
    assert main([*words, "--epochs", "2", "--batch", "8"]) == 1
    out, err = capsys.readouterr()
    assert "Training for 4 steps at batch 8" in out
    assert "p0/bad.png" in err
    assert load_model(tmp_path / "run").spec.channels == 3
    for mistake, status in [(["--steps", "0"], 1), (["--nothing"], 2), (["--shares", "1"], 1)]:
        assert main([*words, *mistake]) == status
        assert re.fullmatch(
            r"fastpalm: \w.*|fastpalm: --\w.*", capsys.readouterr().err.splitlines()[-1]
        )
