"""The commands as processes, which can be killed."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fastpalm.cli import main
from tests.data.palms import contents, palm, pictures, save

CHECKOUT = Path(__file__).parents[2]


def start(*words, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "fastpalm", *map(str, words)],
        cwd=CHECKOUT,
        env={**os.environ, "OMP_NUM_THREADS": "2"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def stopped_midway(words, folder, how):
    process = start(*words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while process.poll() is None and not any(folder.glob("*/*.png")):
        time.sleep(0.002)
    process.send_signal(how)
    return process.communicate()[1], process.returncode


def test_a_closed_pipe_is_no_error_to_report():
    with start("info") as process:
        process.stdout.close()
        assert "Broken pipe" not in process.stderr.read()
    assert process.returncode == 141


def test_help_imports_neither_torch_nor_numpy():
    script = """
import contextlib, sys
from fastpalm.cli import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
    assert not {"torch", "numpy"} & set(sys.modules), words
"""
    subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize(
    ("command", "how"),
    [("extract", signal.SIGKILL), ("extract", signal.SIGINT), ("synth", signal.SIGKILL)],
)
def test_a_run_stopped_midway_finishes_with_the_same_bytes(tmp_path, command, how):
    if command == "extract":
        for seed in range(1200):
            save(tmp_path / f"src/{seed % 7}/{seed}.bmp", palm(seed))
        words = ["extract", "--size", "256", str(tmp_path / "src")]
    else:
        words = ["synth", "creases", "--ids", "400", "--samples", "3"]
    words += ["--device", "cpu"]
    stopped, whole = tmp_path / "stopped", tmp_path / "whole"

    ending = stopped_midway([*words, stopped], stopped, how)
    assert ending == (("", -how) if how == signal.SIGKILL else ("fastpalm: interrupted\n", 130))
    assert 0 < len(pictures(stopped)) < 1200
    assert main([*words, str(stopped)]) == main([*words, str(whole)]) == 0
    assert contents(stopped) == contents(whole)


def test_a_write_that_fails_gives_one_line_and_leaves_no_part(tmp_path):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    words = ("synth", "creases", tmp_path, "--ids", 2, "--samples", 2, "--device", "cpu")
    process = start(*words, preexec_fn=small_files_only)
    assert process.communicate()[1] == f"fastpalm: {tmp_path}/000000/000.png: File too large\n"
    assert process.returncode == 1
    assert list(contents(tmp_path)) == ["manifest.json"]
