"""Checks, then times, the contenders of one case."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from fastpalm.bench.case import Call, Case, Contender
from fastpalm.bench.results import Result, Timing
from fastpalm.ops.backends import obstacle

_ROUNDS = 3  # contenders take turns, so that a drift of the clock hits all alike
_QUEUED_CALLS = 20


class Unavailable(Exception):
    """A backend or a peer is not installed here."""


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _peak_bytes(call: Call, device: str) -> int | None:
    """Return the most memory that a call adds at once, its result included."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    if platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return None
    before = _status_bytes("VmRSS")
    _held = call()
    return max(_status_bytes("VmHWM") - before, 0)


@dataclass(frozen=True)
class _Ready:
    call: Call
    first_call: float


class Session:
    """A case's data and its contenders, each prepared once. Use it under `case.conditions()`."""

    def __init__(self, case: Case) -> None:
        torch.compiler.reset()  # or the peers would run into the limit on recompiling
        self.case, self.trial = case, case.trial()
        self.finish: Callable[[], None] = (
            torch.cuda.synchronize if case.device == "cuda" else lambda: None
        )
        self._ready: dict[str, _Ready] = {}

    def seconds(self, call: Callable[[], object]) -> float:
        self.trial.before_each()
        start = time.perf_counter()
        call()
        self.finish()
        return time.perf_counter() - start

    def ready(self, contender: Contender) -> _Ready:
        """Make a contender's first call, which compiles what it needs."""
        if contender.name not in self._ready:
            named = contender.name in self.case.backends()
            if named and (cause := obstacle(contender.name, torch.device(self.case.device))):
                raise Unavailable(cause)
            try:
                call = contender.prepare()
            except ImportError as error:
                raise Unavailable(str(error)) from error
            self.finish()
            self._ready[contender.name] = _Ready(call, self.seconds(call))
        return self._ready[contender.name]

    def checked(self, contender: Contender) -> Call:
        call = self.ready(contender).call
        error = self.trial.error(contender, call())
        if not error <= contender.tolerance:
            raise ArithmeticError(f"its result is off by {error:.2%}")
        return call

    def measure(self, seconds: float, compiled_peers: bool) -> Result:
        """Time each contender for about `seconds`. One that fails is named, not timed."""
        calls: dict[Contender, Call] = {}
        skipped, failed = {}, {}
        for contender in self.trial.contenders:
            try:
                if contender.compiles and not contender.ours and not compiled_peers:
                    raise Unavailable(
                        "often the fastest peer, but slow to compile (--compiled-peers)"
                    )
                calls[contender] = self.checked(contender)
            except Unavailable as cause:
                skipped[contender.name] = str(cause)
            except Exception as error:
                failed[contender.name] = f"{type(error).__name__}: {error}"[:500]
        samples: dict[Contender, list[float]] = {contender: [] for contender in calls}
        for _ in range(_ROUNDS):
            for contender, call in calls.items():
                self.finish()
                end = time.perf_counter() + seconds / _ROUNDS
                samples[contender].append(self.seconds(call))
                while time.perf_counter() < end:
                    samples[contender].append(self.seconds(call))
        timings = [self._timing(contender, samples[contender]) for contender in calls]
        case = self.case
        batch = self.trial.batch or case.batch
        return Result(case.name, batch, machine(case), case.h100_floor, timings, skipped, failed)

    def _timing(self, contender: Contender, samples: list[float]) -> Timing:
        ready, queued = self.ready(contender), None
        if contender.ours and self.case.device == "cuda":
            queue = range(_QUEUED_CALLS)
            runs = [self.seconds(lambda: all(ready.call() for _ in queue)) for _ in range(_ROUNDS)]
            queued = statistics.median(runs) / _QUEUED_CALLS
        peak = _peak_bytes(ready.call, self.case.device)
        median = statistics.median(samples)
        return Timing(contender.name, contender.ours, median, ready.first_call, peak, queued)


def machine(case: Case) -> str:
    if case.device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    else:
        hardware = f"{platform.machine()} CPU with {torch.backends.cpu.get_cpu_capability()}"
    return f"{hardware}, torch {torch.__version__}, Python {platform.python_version()}"
