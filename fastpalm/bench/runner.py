"""Runs cases one at a time, and compiles for many at once."""

import contextlib
import functools
import json
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import asdict
from pathlib import Path

import torch

from fastpalm.bench.case import Case
from fastpalm.bench.measure import Session, machine
from fastpalm.bench.results import Result


@functools.lru_cache(maxsize=1)  # a worker keeps what it compiled until it has timed it
def _session(case: Case) -> Session:
    return Session(case)


def _compile(case: Case, compiled_peers: bool) -> None:
    with case.conditions():
        session = _session(case)
        for contender in session.trial.contenders:
            if contender.compiles and (contender.ours or compiled_peers):
                with contextlib.suppress(Exception):  # met again, and reported, when it is timed
                    session.ready(contender)
    torch.cuda.empty_cache()


def _measure(case: Case, seconds: float, compiled_peers: bool) -> Result:
    try:
        with case.conditions():
            return _session(case).measure(seconds, compiled_peers)
    finally:
        _session.cache_clear()
        torch.cuda.empty_cache()


def _compiled_waves(
    cases: Sequence[Case], workers: int, compiled_peers: bool, patience: float | None
) -> Iterator[tuple[Case, ProcessPoolExecutor]]:
    """Yield each case with the idle process that has compiled it, while nothing else runs."""
    spawn = multiprocessing.get_context("spawn")
    for start in range(0, len(cases), workers):
        with contextlib.ExitStack() as stack:
            wave = {
                case: stack.enter_context(ProcessPoolExecutor(1, spawn))
                for case in cases[start : start + workers]
            }
            compiling = {case: wave[case].submit(_compile, case, compiled_peers) for case in wave}
            wait(compiling.values(), patience)
            yield from sorted(wave.items(), key=lambda pair: not compiling[pair[0]].done())


def run(
    cases: Sequence[Case],
    *,
    out: Path | None = None,
    seconds: float = 0.5,
    workers: int = 0,
    compiled_peers: bool = True,
    patience: float | None = None,
    until_quiet: Callable[[], object] = lambda: None,
) -> Iterator[Result]:
    """Yield each case's result as it comes, and append it to the JSON lines file `out`.

    Each contender is timed for about `seconds`. With `workers`, that many cases compile at once,
    each in a process of its own, and are then timed in turn: a crash costs one case alone.
    `until_quiet` waits for any other work that ran beside the compiling. After `patience` seconds
    of compiling, the cases that are ready go first, so that one straggler cannot cost them all.
    """
    if not seconds > 0 or workers < 0:
        raise ValueError(f"need seconds above 0 and workers from 0, got {seconds} and {workers}")
    if out:
        out.open("a").close()  # fail before the work, not after it

    def apart(case: Case, process: ProcessPoolExecutor) -> Result:
        until_quiet()
        try:
            return process.submit(_measure, case, seconds, compiled_peers).result()
        except Exception as error:
            return Result(case.name, case.batch, machine(case), None, [], {}, {"all": repr(error)})

    if workers:
        results = (
            apart(*pair) for pair in _compiled_waves(cases, workers, compiled_peers, patience)
        )
    else:
        results = (_measure(case, seconds, compiled_peers) for case in cases)
    for result in results:
        if out:
            with out.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(result)) + "\n")
        yield result
