import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from fastpalm.ops import cpu, line_energy
from tests.csrc.line_kernels import LFEB, assert_identical, inputs, run_all

# torch's OpenMP threads do not survive a fork, and its own ops would hang in this child.
FORK = """
import os, signal, sys, numpy as np, torch
from fastpalm.ops import pcem

torch.set_num_threads(2)
x = torch.rand(4, 1, 200, 200)
expected = pcem(x, backend=sys.argv[1]).numpy()
if os.fork() == 0:
    signal.alarm(120)
    os._exit(int(np.mean(pcem(x, backend="cpu").numpy() != expected) > 1e-4))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize("parent", ["cpu", "reference"], ids=["loaded before", "loaded after"])
def test_threads_work_after_a_fork(parent):
    subprocess.run([sys.executable, "-c", FORK, parent], cwd=Path(__file__).parents[2], check=True)


def test_python_threads_may_call_at_once():
    batches = [inputs((2, 2, 100 + 9 * i, 120), LFEB) for i in range(8)]
    expected = [run_all(cpu, LFEB, *batch) for batch in batches]

    def on_two_threads(batch):
        torch.set_num_threads(2)
        return run_all(cpu, LFEB, *batch)

    with ThreadPoolExecutor(4) as pool:
        for found, alone in zip(pool.map(on_two_threads, batches), expected, strict=True):
            assert_identical(found, alone)


def test_every_thread_flushes_denormals_as_the_caller_does():
    x = torch.rand(16, 1, 128, 128) * 1e-39
    torch.set_num_threads(2)
    assert line_energy(x, backend="cpu").all()
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush denormals")
    try:
        energy = line_energy(x, backend="cpu")
    finally:
        torch.set_flush_denormal(False)
    assert not energy.any()
