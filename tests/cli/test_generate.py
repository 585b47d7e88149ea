import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fastpalm.cli import main
from fastpalm.data import to_bytes
from fastpalm.generate import Sampling, open_stream
from fastpalm.runs import read_run
from tests.data.palms import contents, load
from tests.generate import runs

run_of = runs.run_of
# Of diffusers, and hidden outside tests.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


@pytest.fixture
def fastpalm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main([*line.split(), "--device", "cpu"]), *capsys.readouterr())


@pytest.mark.parametrize(("generator", "channels"), [("pce", 3), ("diffusion", 1), ("palm-gan", 3)])
def test_it_writes_the_stream_and_finishes_what_is_missing(fastpalm, run_of, generator, channels):
    paths = [run_of(name, channels) for name in runs.GENERATORS[generator]]
    samples = 1 if generator == "palm-gan" else 2
    line = f"generate set --ids 3 --samples {samples} --seed 5 --precision float32 --runs "
    status, out, err = fastpalm(line + " ".join(map(str, paths)))
    assert (status, err, f"Wrote {3 * samples} images" in out) == (0, "", True)
    settings = json.loads(Path("set/manifest.json").read_text())["settings"]
    assert settings["models"] == {run.recipe: run.digest for run in map(read_run, paths)}
    assert load(Path("set/contact-sheet.png")).ndim == (3 if channels == 3 else 2)

    stream = open_stream(paths, 5, sampling=Sampling(precision="float32"))
    wanted = to_bytes(stream([2], [samples - 1]))[0].transpose(1, 2, 0).squeeze()
    file = Path(f"set/000002/{samples - 1:03}.png")
    np.testing.assert_allclose(load(file), wanted.astype(int), atol=1)
    file.unlink()
    assert "Wrote 1 image " in fastpalm(line + " --runs ".join(map(str, paths[::-1])))[1]
    np.testing.assert_allclose(load(file), wanted.astype(int), atol=1)


def test_a_folder_of_other_models_or_options_is_kept(fastpalm, run_of):
    line = f"generate set --ids 1 --samples 1 --runs {run_of('diffusion')}"
    assert fastpalm(f"{line} --steps 2")[0] == 0
    before = contents(Path("set"))
    assert "made with steps 2, not 3" in fastpalm(f"{line} --steps 3")[2]
    other = line.replace(str(run_of("diffusion")), str(run_of("diffusion", 1, 1)))
    assert "made with models" in fastpalm(f"{other} --steps 2")[2]
    assert contents(Path("set")) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--samples 2 --runs {gan}", "no identities"),
        ("--samples 1 --runs {gan} --steps 2", "--steps"),
        ("--samples 0 --runs {gan}", "samples must be"),
        ("--samples 1 --runs nothing", "not a trained run"),
        ("--samples 1 --runs {creases}", "and a pce-texture run"),
        ("--samples 1", "runs"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(fastpalm, run_of, options, cause):
    options = options.format(gan=run_of("palm-gan"), creases=run_of("pce-creases"))
    status, _, err = fastpalm(f"generate set --ids 2 {options}")
    assert (status > 0, err.count("\n"), cause in err) == (True, 1, True)
    assert not Path("set").exists()


def test_two_processes_write_the_files_of_one(fastpalm, run_of):
    options = f"--ids 7 --samples 100 --runs {run_of('pce-creases')} {run_of('pce-texture')}"
    assert fastpalm(f"generate one {options}")[0] == 0
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    line = f"{torchrun} -m fastpalm generate two {options} --device cpu"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == done.stdout.count("Wrote 700 images") == 1
    assert contents(Path("two")) == contents(Path("one"))
