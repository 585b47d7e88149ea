"""Times each whole command, with its peak memory, on sets of drawn palms.

python benchmarks/commands.py [NAME ...] [--images 70 4000 40000] [--scratch DIR]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fastpalm.bench.recipe_cases import untrained_run
from fastpalm.data import write_image_set
from fastpalm.synth import crease_palms
from fastpalm.train.plans import Plan

SAMPLES = 10
# A process starts at its parent's peak memory, so a bare Python starts and watches each command.
WATCH = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(status, usage.ru_maxrss)
"""
PAIR = "{set}/000000/000.png {set}/000001/000.png"
SMALL = "--out {out} --preset small"
TRAIN = f"{SMALL} --steps 20"
FIXED = {
    "help": "--help",
    "help of a command": "extract --help",
    "help of a recipe": "train recognizer --help",
    "info": "info",
    "demo": "demo --out {out}",
    "bench": "bench",
    "quality, with DINOv2": "quality set400 set400",
    "experiment, 2 steps a run": f"experiment pce-palm set400 {SMALL} --steps 2 --ids 10",
    "compare": f"compare {PAIR}",
    "compare --model": f"compare {PAIR} --model recognizer",
    "export": "export recognizer {out}/model.onnx",
}
SIZED = {
    "extract": "extract {set} {out}",
    "synth creases": "synth creases {out} --ids {ids} --samples 10",
    "synth creases, one of each id": "synth creases {out} --ids {images} --samples 1",
    "synth veins": "synth veins {out} --ids {ids} --samples 10",
    "synth veins, one of each id": "synth veins {out} --ids {images} --samples 1",
    "train, 20 steps on a set": f"train recognizer --data {{set}} {TRAIN}",
    "train, as many ids": f"train recognizer --data synth:creases --ids {{images}} {TRAIN}",
    "generate, PCE-Palm": "generate {out} --runs pce-creases pce-texture --ids {ids} --samples 10",
    "generate, Palm-GAN": "generate {out} --runs palm-gan --ids {images} --samples 1",
    "generate, diffusion": "generate {out} --runs diffusion --ids {ids} --samples 10",
    "eval": "eval {set}",
    "eval --model": "eval {set} --model recognizer",
    "quality, beside 400 real": "quality set400 {set} --extractor none",
}


def drawn_set(scratch: Path, images: int) -> Path:
    def draw(ids, samples):
        return crease_palms(ids, samples, seed=images, size=128)

    folder = scratch / f"set{images}"
    write_image_set(folder, draw, ids=images // SAMPLES, samples=SAMPLES, command="", settings={})
    return folder


def measure(template: str, scratch: Path, images: int) -> str:
    out = Path(tempfile.mkdtemp(dir=scratch))
    names = {"set": f"set{images}", "out": out.name, "images": images, "ids": images // SAMPLES}
    command = [sys.executable, "-m", "fastpalm", *template.format(**names).split()]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", WATCH, *command], cwd=scratch, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    status, peak = map(int, done.stdout.split())
    assert not status, done.stderr
    shutil.rmtree(out)
    return f"{seconds:.2f} s, {peak / 1024:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*FIXED, *SIZED])
    parser.add_argument("--images", nargs="+", type=int, default=[70, 4000])
    parser.add_argument("--scratch", type=Path, help="keeps the sets for another time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = args.scratch or Path(temporary)
        sets = [drawn_set(scratch, images) for images in (400, *args.images)]
        for recipe in ("recognizer", "pce-creases", "pce-texture", "palm-gan", "diffusion"):
            if not (scratch / recipe).exists():
                untrained_run(Plan.of(recipe, sets[:1], "small"), scratch / recipe)
        for name in args.names:
            sizes = args.images if name in SIZED else [400]
            cells = (measure((FIXED | SIZED)[name], scratch, images) for images in sizes)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
