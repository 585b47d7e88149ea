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
def _restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)
