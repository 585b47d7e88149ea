"""fastpalm as users install it. Each install borrows this environment's torch and build tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SLOW = "fastpalm runs its slow reference on cpu: the C++ core is not built"


def run(*words, cwd, **variables):
    done = subprocess.run(
        words, cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def repository(tmp_path):
    """The checkout's files as they are now, committed to a repository of their own."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    copy = tmp_path / "repository"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(None, names.split("\0")):
        if os.path.lexists(CHECKOUT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-mall", cwd=copy)
    return copy


def install(what, folder, **variables):
    """Return a function that runs Python on the installed copy, and on no other."""
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-cache-dir")
    run(*pip, "--no-build-isolation", "--target", "site", what, cwd=folder, **variables)
    # -S leaves out the hooks of an editable install, which would lead back to the checkout.
    libraries = [path for path in sys.path if Path(path).name.endswith("-packages")]
    paths = os.pathsep.join([str(folder / "site"), *libraries])
    return lambda *words: run(sys.executable, "-S", *words, cwd=folder, PYTHONPATH=paths)


def wheel_from_sdist(repository):
    # With no flag, `build` makes the sdist, and then the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=repository)
    (wheel,) = repository.glob("dist/*.whl")
    return wheel


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_the_demo_runs_on_the_core_outside_the_checkout(repository, tmp_path, monkeypatch, source):
    monkeypatch.setenv("CXXFLAGS", "-O0 -g0")  # the same files, compiled sooner
    python = install(source(repository), tmp_path)
    for name in ("cuda", "triton"):
        shipped = {path.name for path in (tmp_path / "site/fastpalm/kernels" / name).iterdir()}
        assert shipped >= {path.name for path in (repository / "kernels" / name).iterdir()}
    top_level = {path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"}
    assert top_level == {"bin", "fastpalm"}
    shutil.rmtree(repository)
    output = python("site/bin/fastpalm", "demo", "--device", "cpu")
    assert "Backend on cpu: cpu (the C++ core" in output
    assert (tmp_path / "fastpalm-demo.png").exists()


def test_with_no_compiler_it_installs_and_says_why_it_is_slow(repository, tmp_path):
    python = install(repository, tmp_path, CC="no-such-compiler", CXX="no-such-compiler")
    script = """
import torch
from fastpalm.cli import main
from fastpalm.ops import pcem
print("marked", [int(pcem(torch.rand(1, 1, 50, 50)).sum()) for _ in range(2)])
main(["info"])
"""
    output = python("-c", script)
    assert output.count(SLOW) == 1
    assert "marked [250, 250]" in output
    assert "not the faster cpu backend: the C++ core is not built" in output
