"""Runs the GPU tests, then times every GPU case beside its peers. Needs no network.

Results are saved as they come, in results.jsonl, and report.md is the table that the docs show.
tiles.txt has the times of other tile shapes for the CUDA kernels.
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
from fastpalm.bench.recipe_cases import NetworkCase

CHECKOUT = Path(__file__).parents[1]


def shrunk(case: Case) -> Case:
    case = replace(case, device="cpu", batch=min(case.batch, 2), h100_floor=None)
    if isinstance(case, NetworkCase):
        return replace(case, preset="small", batch=4)
    return replace(case, size=24) if isinstance(case, LineCase) else case


def start_tests(tiny: bool, huge: bool) -> subprocess.Popen:
    """Start the GPU tests: those that need all of its memory, or the rest."""
    chosen = (
        "cpu-on-cpu" if tiny else f"cuda and not offline and {'' if huge else 'not '}2_to_the_31"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-k", chosen, "tests"]
    if importlib.util.find_spec("xdist") and not huge:
        command += ["-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"]
    return subprocess.Popen(command, cwd=CHECKOUT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="names or shell patterns")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "build" / "gpu-report")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--no-compiled-peers", action="store_true")
    parser.add_argument(
        "--workers", type=int, default=3 * os.cpu_count(), help="cases compiled at once"
    )
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing for each contender")
    parser.add_argument("--patience", type=float, default=300, help="seconds for compiling")
    parser.add_argument("--tiny", action="store_true", help="rehearse on the CPU, at tiny sizes")
    args = parser.parse_args()
    if not args.tiny and not torch.cuda.is_available():
        parser.error("torch finds no NVIDIA GPU; --tiny rehearses on the CPU")
    try:
        cases = bench.select(args.cases, "cuda")
    except ValueError as error:
        parser.error(str(error))
    args.out.mkdir(parents=True, exist_ok=True)

    # Tests, like cases, spend most of their time compiling, so the two do that side by side.
    tests = [] if args.no_tests else [start_tests(args.tiny, huge=False)]
    results, report = [], args.out / "report.md"
    for result in bench.run(
        [shrunk(case) for case in cases] if args.tiny else cases,
        out=args.out / "results.jsonl",
        seconds=args.seconds,
        workers=args.workers,
        compiled_peers=not args.no_compiled_peers,
        patience=args.patience,
        until_quiet=lambda: [process.wait() for process in tests],
    ):
        results.append(result)
        report.write_text(bench.markdown(results), encoding="utf-8")
        times = (f"{timing.name} {timing.seconds * 1e6:,.0f}" for timing in result.timings)
        print(f"{result.case}, µs: {'; '.join(times)}", result.failed or "", flush=True)
    if tests and not args.tiny:
        tests.append(start_tests(args.tiny, huge=True))
    failed = sum(process.wait() != 0 for process in tests)
    verdict = "FAILED" if failed else "passed" if tests else "not run"
    report.write_text(f"{bench.markdown(results)}- Tests: {verdict}.\n", encoding="utf-8")
    if tests and not args.tiny:  # last, since it only tells whether another tile would be faster
        with (args.out / "tiles.txt").open("w") as tiles:
            subprocess.run(
                [sys.executable, "-u", CHECKOUT / "benchmarks/tune_cuda.py"], stdout=tiles
            )
    print(f"\n{report.read_text(encoding='utf-8')}")
    return int(failed > 0 or any(result.failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
