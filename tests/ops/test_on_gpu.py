"""The parts of the contract that only a real GPU can show."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from fastpalm import ops
from tests.ops.line_cases import noise

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(params=["triton", "cuda"], ids=lambda backend: f"{backend}-on-cuda")
def backend(request):
    if request.param == "cuda":
        pytest.importorskip("cupy")
    return request.param


def every_op(x, backend):
    control = (x[:, 0, :9, :6] * 20 + 40).unflatten(2, (3, 2))
    drawn = ops.rasterize_bezier(
        control, x[:, 0, 0, :9].abs() * 3, tuple(x.shape[2:]), backend=backend
    )
    enhanced = ops.lfeb(x, x[0, :, 0, 0], backend=backend)
    lines = ops.crease_energy(x, backend=backend) + ops.line_energy(
        x, kernel_size=7, backend=backend
    )
    return (
        drawn
        + enhanced
        + lines
        + ops.pcem(x, backend=backend)
        + ops.binarize_top(x, backend=backend)
    )


def step(x, backend, model=every_op):
    x = x.detach().requires_grad_()
    out = model(x, backend)
    return out.detach(), *torch.autograd.grad(out, x, x.detach())


def image(seed=0, shape=(4, 3, 160, 192)):
    return noise(shape, seed).cuda()


@pytest.mark.parametrize("shape", [(4, 3, 160, 192), (1, 1, 700, 650)])
def test_results_repeat_and_nothing_is_read_back(backend, shape):
    x = image(shape=shape)
    first = step(x, backend)
    torch.cuda.set_sync_debug_mode("error")
    try:
        repeats = [step(x, backend) for _ in range(10)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(all(map(torch.equal, repeat, first)) for repeat in repeats)


def test_launches_join_the_current_stream(backend):
    x, late = image(), torch.zeros_like(image())
    expected = step(x, backend)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on any other stream would run first, and see zeros
        actual = step(late.copy_(x), backend)
    torch.cuda.synchronize()
    assert all(map(torch.equal, actual, expected))


def test_graph_capture(backend):
    x, graph = image(), torch.cuda.CUDAGraph()
    expected = step(image(1), backend)
    with torch.cuda.graph(graph):
        actual = step(x, backend)
    x.copy_(image(1))
    graph.replay()
    assert all(map(torch.equal, actual, expected))


def test_compiled_cuda_graphs(backend):
    def model(x, backend):  # a bank that nothing has warmed up
        return ops.line_energy(x, kernel_size=11, directions=5, backend=backend)

    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for seed in range(4):
        actual = [result.clone() for result in step(image(seed), backend, compiled)]
        assert all(map(torch.equal, actual, step(image(seed), backend, model)))


def test_a_new_thread(backend):
    x, results = image(), []
    expected = ops.pcem(x, backend=backend)
    thread = threading.Thread(target=lambda: results.append(ops.pcem(x, backend=backend)))
    thread.start()
    thread.join()
    assert torch.equal(results[0], expected)


@pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["planar", "last"]
)
def test_tile_shapes_for_a_full_gpu_agree_with_those_for_one_image(backend, layout):
    for shape in [(40, 3, 150, 131), (12, 37, 64, 70), (300, 8, 20, 24)]:
        x = image(shape=shape).contiguous(memory_format=layout)
        for op in (
            ops.pcem,
            ops.crease_energy,
            lambda x, backend: ops.lfeb(x, x.new_ones(x.shape[1]), backend=backend),
        ):
            whole, alone = (
                step(part, backend, lambda x, backend, op=op: op(x, backend=backend))
                for part in (x, x[-1:, -1:].contiguous())
            )
            assert all(torch.equal(a[-1:, -1:], b) for a, b in zip(whole, alone, strict=True))


@pytest.mark.parametrize("name", ["pcem", "crease_energy", "lfeb", "rasterize_bezier"])
def test_more_than_2_to_the_31_elements(backend, name):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 56 * 2**30:
        pytest.skip("needs 56 GiB of free GPU memory")
    op = {
        "pcem": lambda x: ops.pcem(x.detach(), backend=backend),
        "crease_energy": lambda x: ops.crease_energy(x, backend=backend),
        "lfeb": lambda x: ops.lfeb(x, x.new_ones(1), backend=backend),
        "rasterize_bezier": lambda x: ops.rasterize_bezier(
            x * 256, x[..., 0, 0] * 4, 256, backend=backend
        ),
    }[name]
    shape, dtype = (
        ((3, 3, 2), torch.float32) if name == "rasterize_bezier" else ((1, 256, 256), torch.float16)
    )
    many = torch.rand((2**15 + 2, *shape), dtype=dtype, device="cuda")

    def last_two(x):
        out = op(x.requires_grad_())
        grads = torch.autograd.grad(out, x, out.detach()) if out.requires_grad else ()
        return [result[-2:].detach().clone() for result in (out, *grads)]

    expected = last_two(many[-2:].clone())
    assert all(map(torch.equal, last_two(many), expected))
    del many
    torch.cuda.empty_cache()


def test_processes_may_race_to_compile_cuda_and_be_killed(tmp_path, monkeypatch):
    pytest.importorskip("cupy")
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    code = (
        "import torch, fastpalm.ops as ops; x = torch.rand(64, 1, 100, 100, device='cuda');"
        "print(flush=True);"
        "assert ops.pcem(x, backend='cuda').sum((2, 3)).sub(1000).abs().max() <= 2"
    )
    victim, *racers = (
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)
    )
    with victim:
        victim.stdout.readline()
        victim.kill()
    for racer in racers:
        racer.communicate()
        assert racer.returncode == 0
    subprocess.run([sys.executable, "-c", code], check=True)


def visit_every_tile_shape(backend):
    step(image(shape=(1, 1, 371, 365)), backend)
    step(image(shape=(16, 3, 67, 130)), backend)
    step(image(shape=(9, 17, 35, 33)).contiguous(memory_format=torch.channels_last), backend)
    torch.cuda.synchronize()


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_is_clean(backend, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs the CUDA toolkit's compute-sanitizer")
    code = f"import tests.ops.test_on_gpu as tests; tests.visit_every_tile_shape({backend!r})"
    ours = ["--kernel-name-exclude", "kns=at6native"]  # torch's own kernels are not on trial
    run = subprocess.run(
        [
            "compute-sanitizer",
            "--tool",
            tool,
            "--error-exitcode",
            "1",
            *ours,
            sys.executable,
            "-c",
            code,
        ],
        env={**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # or tensors share allocations
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    assert "SUMMARY: 0 " in run.stdout
