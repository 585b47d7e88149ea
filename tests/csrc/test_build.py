"""The built module: its instructions, its loader, and a second build under the sanitizers."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fastpalm.ops import cpu
from fastpalm.ops.cpu import loader

ROOT = Path(__file__).parents[2]
CPU = torch.device("cpu")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-8000:]
    return done.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="one instruction set alone is built")
@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_wide_instructions_stay_in_functions_of_their_own_set():
    listing = output("objdump", "-d", "--no-show-raw-insn", loader.core().__file__)
    functions = re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    for marks, namespace in (r":\tv[a-z]{3}", "avx2|avx512"), (r"%zmm|%k[0-7]", "avx512"):
        users = [name for name, code in functions if re.search(marks, code)]
        assert users
        assert [name for name in users if not re.search(namespace, name)] == []


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="'avx9'"), cpu.use_instruction_set("avx9"):
        pass
    assert cpu.instruction_set() == cpu.instruction_sets()[-1]


@pytest.fixture
def _unloaded():
    loader.core.cache_clear()
    yield
    loader.core.cache_clear()


@pytest.mark.usefixtures("_unloaded")
def test_a_stale_build_is_noticed(monkeypatch, tmp_path):
    monkeypatch.setattr(loader, "_CSRC", shutil.copytree(ROOT / "csrc", tmp_path / "csrc"))
    assert cpu.obstacle(CPU) is None
    loader.core.cache_clear()
    with (tmp_path / "csrc" / "simd.h").open("a") as header:
        header.write("// edited\n")
    assert re.search("built from other sources.*pip install", cpu.obstacle(CPU))


@pytest.mark.usefixtures("_unloaded")
def test_a_missing_build_is_noticed(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastpalm._core", None)
    assert re.search("not built.*pip install", cpu.obstacle(CPU))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux's g++")
def test_the_core_is_clean_under_the_sanitizers(tmp_path):
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "fastpalm", tmp_path / "fastpalm", ignore=ignore)
    checks = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    flags = f"-Og -g1 -fno-wrapv {checks} -fno-sanitize=vptr"  # no class of ours is virtual
    building = os.environ | {"CC": "gcc", "CXX": "g++", "CXXFLAGS": flags, "LDFLAGS": checks}
    build = [sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path / "objects"]
    output(*build, cwd=ROOT, env=building)

    runtimes = [
        output("g++", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so")
    ]
    running = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little as it exits
        "PYTHONPATH": str(ROOT),
    }
    loaded = output(sys.executable, "-m", "tests.csrc.every_entry_point", cwd=tmp_path, env=running)
    assert Path(loaded.strip()).parent == tmp_path / "fastpalm"
