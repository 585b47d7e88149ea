"""Each stated limit is refused before the work, in a process that has little memory to spare."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.train.toy import write_set

CAPPED = """
import contextlib, io, json, re, resource, sys
from pathlib import Path
import torch
from fastpalm import data, ops, synth
from fastpalm.cli import main
from fastpalm.train.catalogue import RECIPES, recipe_named

for recipe in RECIPES:
    recipe_named(recipe)
held = 1024 * int(re.findall(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[0])
resource.setrlimit(resource.RLIMIT_DATA, (held + 2**29,) * 2)
one = torch.ones(1, 1, 1, 1)
for case in json.loads(sys.argv[1]):
    said = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
        if case.startswith("fastpalm "):
            assert main(case.split()[1:]) == 1, case
        else:
            try:
                eval(case)
            except ValueError as error:
                said.write(str(error))
    print(json.dumps(said.getvalue()))
"""

TRAIN = "fastpalm train recognizer --data synth:creases --out out --preset small"
LIMITS = {
    "fastpalm synth creases out --ids 1000000001 --samples 1": "1,000,000,000",
    "fastpalm synth veins out --ids 1 --samples 1000001": "1,000,000",
    "fastpalm synth creases out --ids 1 --samples 1 --size 8193": "8,192",
    "fastpalm extract palms out --size 8193": "8,192",
    "fastpalm compare huge.pgm huge.pgm": "80,000,000",
    f"fastpalm eval palms --far {' '.join(['0.1'] * 101)}": "at most 100",
    "fastpalm eval long.txt": "10,000 characters",
    f"{TRAIN} --ids 1000001": "1,000,000",
    f"{TRAIN} --batch 65537": "65,536",
    f"{TRAIN} --size 1025": "1,024",
    f"{TRAIN} --steps 1000000001": "1,000,000,000",
    f"{TRAIN} --ids 1000000 --centres learned": "too many to learn",
    f"{TRAIN} --batch 65536": "out of memory",
    "fastpalm train diffusion --data palms --out out --widths 4096": "2,048",
    "fastpalm experiment pce-palm palms --out out --ids 1000001": "1,000,000",
    "data.load_palms(data.find_palms('many.txt'), 8192)": "more than this machine's",
    "ops.line_energy(one, kernel_size=100001)": "kernel_size",
    "ops.line_energy(one, directions=100000)": "directions",
    "ops.pcem(one.expand(1, 1, 2**16, 2**16))": "1,073,741,824",
    "ops.rasterize_bezier(one.expand(1, 2**20 + 1, 3, 2), one[0, 0], 8)": "1,048,576",
    "synth.crease_patterns([0], [0], size=10**6)": "1,073,741,824",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_limits_are_refused_in_one_line(tmp_path):
    write_set(tmp_path / "palms")
    (tmp_path / "huge.pgm").write_bytes(b"P5 9000 9000 255 ")
    (tmp_path / "long.txt").write_text("a" * 10**6)
    (tmp_path / "many.txt").write_text(
        "palms/p0/0.png 0\n" + "".join(f"{n}.png {n}\n" for n in range(1, 70_000))
    )
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{CAPPED}"
    command = [sys.executable, "-c", script, json.dumps(list(LIMITS))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert not done.returncode, done.stderr
    for (case, cause), line in zip(LIMITS.items(), done.stdout.splitlines(), strict=True):
        assert cause in json.loads(line), case
        assert "\n" not in json.loads(line).strip(), case
