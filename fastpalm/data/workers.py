"""Runs jobs side by side. Codecs, files and ops release the GIL, so their stages overlap."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # called with (done, total)

BATCH_PIXELS = 2**21  # what a worker holds at a time, unless one image is larger
_MOST_WORKERS = 16  # past this they wait for the GIL


def worker_count() -> int:
    return min(torch.get_num_threads(), _MOST_WORKERS)


def turn_on(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """Return what workers hold while they compute: they take turns on a GPU, but not on a CPU."""
    return contextlib.nullcontext() if device.type == "cpu" else threading.Lock()


def run_jobs(
    work: Callable[[Job], Result], jobs: Iterable[Job], collect: Callable[[Result], None]
) -> None:
    """Call `work` in torch's number of threads, and `collect` here, in the order of the jobs."""
    threads, workers = torch.get_num_threads(), worker_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 4 * workers:
                collect(pending.popleft().result())
        while pending:
            collect(pending.popleft().result())
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the workers' setting is the default for new threads too
