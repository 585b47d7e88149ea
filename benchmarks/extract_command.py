"""Times the whole of `fastpalm extract` beside a plain OpenCV script that does the same.

python benchmarks/extract_command.py SRC [--size 256]
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np

from fastpalm.kernels.bank import line_filter  # plain Python: the peer does not import torch


def line_kernels() -> list[np.ndarray]:
    bank = line_filter(31, 12, 1, "replicate", "gaussian", "mean")
    kernels = []
    for kernel in bank.dense().astype(np.float32):  # with no margin of zeros to filter with
        kernels.append(kernel[np.ix_(kernel.any(1), kernel.any(0))])
    return kernels


KERNELS = line_kernels()
# Or glibc may hand the script's arrays back and fault them in again, which can double its time.
KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": "1000000000", "MALLOC_MMAP_THRESHOLD_": "30000000"}


def opencv_file(source: Path, target: Path, size: int | None) -> None:
    image = cv2.imread(str(source), cv2.IMREAD_GRAYSCALE)
    x = (cv2.resize(image, (size, size)) if size else image).astype(np.float32)
    dark = cv2.blur(x, (11, 11), borderType=cv2.BORDER_REPLICATE) - x
    energy = np.full_like(x, -np.inf)
    for kernel in KERNELS:
        cv2.max(energy, cv2.filter2D(dark, -1, kernel, borderType=cv2.BORDER_REPLICATE), energy)
    rank = energy.size - math.ceil(energy.size / 10)
    threshold = float(np.partition(energy.ravel(), rank)[rank])
    target.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(target), cv2.compare(energy, threshold, cv2.CMP_GE))


def opencv_folder(source: Path, destination: Path, size: int | None) -> None:
    jobs = [(path, destination / path.relative_to(source), size) for path in source.rglob("*.png")]
    with Pool(os.cpu_count(), cv2.setNumThreads, (1,)) as pool:
        pool.starmap(opencv_file, jobs, chunksize=32)


def compare(source: Path, size: int | None, rounds: int) -> None:
    names = [path.relative_to(source) for path in source.rglob("*.png")]
    resize = ["--size", str(size)] if size else []
    commands = {
        "fastpalm": [sys.executable, "-m", "fastpalm", "extract", *resize, source],
        "OpenCV": [sys.executable, __file__, *resize, source, "--opencv"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(rounds):
            for name, command in commands.items():
                shutil.rmtree(Path(scratch, name), ignore_errors=True)
                start = time.perf_counter()
                subprocess.run(
                    [*command, Path(scratch, name)], env=os.environ | KEEP_HEAP, check=True
                )
                seconds[name].append(time.perf_counter() - start)
        masks = (
            [cv2.imread(str(Path(scratch, who, name)), 0) for who in commands] for name in names
        )
        differing = max(np.mean(ours != theirs) for ours, theirs in masks)
    assert differing < 1e-3, f"the two disagree on {differing:.2%} of an image"
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:<10}{median:6.2f} s {len(names) / median:8,.0f} images/s")
    print(f"{len(names):,} images, {os.cpu_count()} cores; at most {differing:.3%} of one differs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of PNG palms")
    parser.add_argument("--size", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--opencv", type=Path, metavar="DST", help="only run the OpenCV script")
    args = parser.parse_args()
    if args.opencv:
        opencv_folder(args.source, args.opencv, args.size)
    else:
        compare(args.source, args.size, args.rounds)
