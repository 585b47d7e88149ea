"""Times the whole of `fastpalm synth`, and shows that its memory does not grow with the set.

python benchmarks/synth_command.py [creases polynomial veins] [--ids 400 4000]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

KINDS = {
    "creases": ["creases"],
    "polynomial": ["creases", "--family", "polynomial"],
    "veins": ["veins"],
}


def measure(kind: str, ids: int, samples: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        words = [*KINDS[kind], scratch, "--ids", str(ids), "--samples", str(samples)]
        command = [sys.executable, "-m", "fastpalm", "synth", *words]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
        seconds = time.perf_counter() - start
        sizes = [path.stat().st_size for path in Path(scratch).glob("*/*.png")]
    assert (status, len(sizes)) == (0, ids * samples)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{kind:<11}{ids:>6,} x {samples} {seconds:7.2f} s {len(sizes) / seconds:8,.0f} images/s, "
        f"peak {peak / 2**20:,.0f} MiB, {sum(sizes) / 2**20:,.0f} MiB of files",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--ids", nargs="+", type=int, default=[400, 4000])
    parser.add_argument("--samples", type=int, default=10)
    args = parser.parse_args()
    for kind in args.kinds:
        for ids in args.ids:
            measure(kind, ids, args.samples)
