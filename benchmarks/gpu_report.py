"""Runs the GPU tests, then times every GPU case beside its peers. Needs no network.

Results are saved as they come, in results.jsonl, and report.md is the table that the docs show.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch

from fastpalm import bench
from fastpalm.bench.case import Case
from fastpalm.bench.line_cases import LineCase

CHECKOUT = Path(__file__).parents[1]


def shrunk(case: Case) -> Case:
    case = replace(case, device="cpu", batch=min(case.batch, 2), h100_floor=None)
    return replace(case, size=24) if isinstance(case, LineCase) else case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="names or shell patterns")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "build" / "gpu-report")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--no-compiled-peers", action="store_true")
    parser.add_argument(
        "--workers", type=int, default=os.cpu_count(), help="cases compiled at once"
    )
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing for each contender")
    parser.add_argument("--tiny", action="store_true", help="rehearse on the CPU, at tiny sizes")
    args = parser.parse_args()
    if not args.tiny and not torch.cuda.is_available():
        parser.error("torch finds no NVIDIA GPU; --tiny rehearses on the CPU")
    try:
        cases = bench.select(args.cases, "cuda")
    except ValueError as error:
        parser.error(str(error))
    args.out.mkdir(parents=True, exist_ok=True)

    failed, tests = False, "not run"
    if not args.no_tests:
        chosen = "cpu-on-cpu" if args.tiny else "cuda"
        command = [sys.executable, "-m", "pytest", "-q", "tests", "-k", chosen]
        if importlib.util.find_spec("xdist"):  # most of their time goes into compiling
            command += ["-n", str(min(args.workers, 8))]
        failed = subprocess.run(command, cwd=CHECKOUT).returncode != 0
        tests = "FAILED" if failed else "passed"

    results = []
    for result in bench.run(
        [shrunk(case) for case in cases] if args.tiny else cases,
        out=args.out / "results.jsonl",
        seconds=args.seconds,
        workers=args.workers,
        compiled_peers=not args.no_compiled_peers,
    ):
        results.append(result)
        report = f"{bench.markdown(results)}- Tests: {tests}.\n"
        (args.out / "report.md").write_text(report, encoding="utf-8")
        times = (f"{timing.name} {timing.seconds * 1e6:,.0f}" for timing in result.timings)
        print(f"{result.case}, µs: {'; '.join(times)}", result.failed or "", flush=True)
    print(f"\n{report}")
    return int(failed or any(result.failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
