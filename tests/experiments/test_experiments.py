"""Both experiments end to end, on tiny networks."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastpalm.cli import main
from fastpalm.data import find_palms, load_palms
from fastpalm.experiments import Design, run_experiment
from fastpalm.experiments.split import open_set_split
from fastpalm.runs.seen import trained_palms
from fastpalm.set_options import SetOptions
from fastpalm.train.checkpoints import progress_of
from tests.experiments.shrunk import shrink
from tests.train.toy import StopAt, write_set


@pytest.fixture(scope="module")
def palms(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("palms"), palms=6, shots=3)


def test_it_resumes_and_no_run_sees_a_test_palm(palms, tmp_path, monkeypatch, capsys):
    shrink(monkeypatch.setattr)
    design, out = Design("pce-palm", "small", ids=6, steps=2), tmp_path / "broken"
    whole = run_experiment(design, palms, tmp_path / "whole", device="cpu")
    teachers = [
        f"{x}{then}" for x in ("Patterns", "PCE-Palm", "Diffusion") for then in ("", ", then real")
    ]
    assert list(whole) == ["Nothing (the code matcher)", "Real", *teachers]
    assert {(row["palms"], row["images"]) for row in whole.values()} == {(3, 9)}
    assert len({row["matcher"] for row in whole.values()}) == len(whole)

    with pytest.raises(KeyboardInterrupt):
        run_experiment(design, palms, out, device="cpu", observer=StopAt(1, "pce-texture"))
    assert "| Patterns, then real" in (out / "report.md").read_text()
    words = ["experiment", "pce-palm", str(palms), "--out", str(out), "--preset", "small"]
    words += ["--ids", "6", "--steps", "2", "--device", "cpu"]
    assert main(words) == 0
    said = capsys.readouterr().out
    assert "Run 10 of 10: diffusion-then-real" in said
    assert "| Diffusion, then real" in said
    report = (out / "report.md").read_text()
    assert report == (tmp_path / "whole" / "report.md").read_text()
    assert json.loads((out / "scores/diffusion-then-real.json").read_text()) == whole[teachers[-1]]
    for teacher in ("patterns", "pce-palm", "diffusion"):
        assert f"(images/{teacher}/contact-sheet.png)" in report
        assert (out / "images" / teacher / "contact-sheet.png").exists()
    everything = load_palms(find_palms(palms))
    seen = {palm for run in (out / "runs").iterdir() for palm in trained_palms(run, everything)}
    assert seen == {"p0", "p1", "p2"}
    assert main([*words, "--palms", "1-2"]) == 1
    assert "3 training palms" in capsys.readouterr().err


def test_lsap_pv_under_torchrun(palms, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    words = ["experiment", "lsap-pv", palms, "--out", tmp_path, "--preset", "small"]
    words += ["--ids", "6", "--steps", "2", "--device", "cpu"]
    command = [*launch, "-m", "tests.experiments.shrunk", *words]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2], timeout=600)
    assert "| Diffusion pooled with real" in (tmp_path / "report.md").read_text()
    assert progress_of(tmp_path / "runs/vpem")["processes"] == 2
    pooled = json.loads((tmp_path / "runs/diffusion-with-real/manifest.json").read_text())
    assert [x.split(" (")[0] for x in pooled["settings"]["data"]] == [
        "9 images of 3 palms",
        "24 images of 6 palms",
    ]


def test_a_test_palm_with_a_training_file_is_left_out(palms, tmp_path):
    copy = shutil.copytree(palms, tmp_path / "copy")
    shutil.copy(copy / "p0/0.png", copy / "p4/9.png")
    with pytest.warns(UserWarning, match="share a file with a training palm: p4"):
        split = open_set_split(copy, SetOptions(), None)
    assert {sample.palm for sample in split.test.samples} == {"p3", "p5"}


@pytest.mark.parametrize(
    ("training", "test", "cause"),
    [("1-3", "3-6", "both have p2"), ("1-5", None, "got 5 and 1"), (None, "4-6", "needs --palms")],
)
def test_a_bad_split_is_refused(palms, training, test, cause):
    with pytest.raises(ValueError, match=cause):
        open_set_split(palms, SetOptions(palms=training), test)
