import pytest
import torch

from fastpalm.ops import cpu


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def instruction_set(request):
    if request.param not in cpu.instruction_sets():
        pytest.skip(f"this CPU has no {request.param}")
    with cpu.use_instruction_set(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def _one_thread_unless_set():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
