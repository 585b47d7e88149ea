"""That the benchmarks compare like with like and report what they found. Nothing here is timed."""

import json
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import pytest
import torch

from fastpalm import bench
from fastpalm.bench.case import Case, Contender, Trial, relative_error
from fastpalm.bench.line_cases import LineCase
from fastpalm.bench.measure import Session, Unavailable
from fastpalm.bench.results import Result, Timing, duration
from fastpalm.cli import main
from fastpalm.ops import backends, cpu

CHECKOUT = Path(__file__).parents[2]


def saved(path):
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def check_everyone(case):
    with case.conditions():
        session = Session(case)
        assert [each.name for each in session.trial.contenders] == case.contender_names()
        for contender in session.trial.contenders:
            try:
                session.checked(contender)
            except Unavailable:
                assert contender.name in ("Skia", "Matplotlib")


@pytest.mark.parametrize(
    "name",
    [
        "pcem",
        "pcem-bfloat16",
        "crease_energy-backward",
        "lfeb-3x224-channels_last",
        "lfeb-3x224-backward-channels_last",
        "lfeb-3x224-backward-bfloat16",
        "line_energy-k9-d8-dilation3",
    ],
)
def test_every_line_peer_does_the_same_job(name, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    (case,) = bench.select([name])
    check_everyone(replace(case, batch=2, size=40))


def test_the_compiled_peers_trace_as_one_graph(monkeypatch):
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **_: real(f, fullgraph=True, backend="eager"))
    options = {"batch": 1, "size": 9, "bank": (3, 2, 1), "backward": True}
    check_everyone(LineCase(name="small", op="lfeb", channels=2, **options))


@pytest.mark.parametrize(
    "name", ["bezier-backward", "segments", "crease_patterns", "vein_patterns"]
)
def test_every_drawing_peer_draws_the_same_strokes(name):
    (case,) = bench.select([name])
    check_everyone(replace(case, batch=2, **({"strokes": 200} if name == "segments" else {})))


@pytest.mark.parametrize("name", ["step-pce-texture", "generate-pce-palm"])
def test_only_our_networks_run_on_our_kernels(name, monkeypatch):
    used, choose = [], backends._choose
    monkeypatch.setattr(backends, "_choose", lambda *args: used.append(args) or choose(*args))
    (case,) = bench.select([name])
    session = Session(replace(case, batch=2, **({"samples": 1} if "generate" in name else {})))
    for contender, backend in zip(session.trial.contenders, ["auto", "reference"], strict=False):
        call = session.checked(contender)
        used.clear()
        for _ in range(2):
            call()
        assert {name for name, *_, drawing in used if not drawing} == {backend}


@dataclass(frozen=True, kw_only=True)
class Ones(Case):
    def trial(self):
        def giving(value):
            return lambda: lambda: (torch.full((4,), value),)

        return Trial(
            [
                Contender("right", giving(1.0), 0.01, ours=True),
                Contender("peer", giving(1.0), 0.01),
                Contender("wrong", giving(1.1), 0.01),
                Contender("nan", giving(torch.nan), 0.01),
                Contender("missing", lambda: __import__("no_such_peer"), 0.01),
                Contender("compiled", giving(1.0), 0.01, compiles=True),
            ],
            lambda _, found: relative_error(found[0], torch.ones(4)),
        )


def test_only_right_results_are_timed_and_the_rest_are_named(tmp_path):
    out, cases = tmp_path / "results.jsonl", [Ones(name=name, batch=1) for name in "ab"]
    results = bench.run(cases, out=out, seconds=1e-9, compiled_peers=False)
    first = next(results)
    assert saved(out) == [asdict(first)]  # saved before the next case starts
    assert [timing.name for timing in first.timings] == ["right", "peer"]
    assert list(first.failed) == ["wrong", "nan"]
    assert "10.00%" in first.failed["wrong"]
    assert list(first.skipped) == ["missing", "compiled"]
    (again,) = bench.run(cases[:1], out=out, seconds=1e-9)
    assert saved(out) == [asdict(first), asdict(again)]


def test_a_case_leaves_threads_and_instruction_set_as_they_were():
    def state():
        return torch.get_num_threads(), cv2.getNumThreads(), cpu.instruction_set()

    before = state()
    with Case(name="any", batch=1, threads=3, instructions="baseline").conditions():
        assert state() == (3, 3, "baseline")
    assert state() == before


def test_the_table_gives_ratios_floors_and_losses():
    timings = [
        Timing("cuda", True, 0.002, 3.0, 2**20, 0.001),
        Timing("triton", True, 0.008, 1.0, 2**20, 0.005),
        Timing("slow", False, 0.1, 0.1, None, None),
        Timing("fast", False, 0.004, 20.0, 2**22, None),
    ]
    text = bench.markdown([Result("job", 10, "a card", 0.0005, timings, {"Skia": "absent"}, {})])
    row = (
        "| job | cuda | 2 ms | 5,000 | 4 ms (fast) | 2.00x | 1 ms | 50% | 3 s / 20 s | 1.0 / 4.0 |"
    )
    for part in (row, "Slower than a peer: job (triton).", "Skipped Skia: absent.", "on a card."):
        assert part in text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(1.234e-5, "12.3 µs"), (9.996e-4, "1 ms"), (0.9996, "1 s"), (1234, "1234 s")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_cases_are_chosen_by_name_or_pattern(device):
    headline = bench.HEADLINE[device]
    assert tuple(case.name for case in bench.select(headline * 2, device)) == headline
    assert {(case.op, case.device) for case in bench.select(["lfeb*"], device)} == {
        ("lfeb", device)
    }
    with pytest.raises(ValueError, match=r"no .* case is named 'pcm'"):
        bench.select(["pcm"], device)


def test_the_command(tmp_path, capsys):
    out = tmp_path / "results.jsonl"
    words = ["bench", "--device", "cpu", "--seconds", "0.001"]
    assert main([*words, "pcem-batch1", "--out", str(out)]) == 0
    assert "pcem-batch1" in capsys.readouterr().out
    assert [result["case"] for result in saved(out)] == ["pcem-batch1"]
    assert main([*words, "--list"]) == 0
    assert capsys.readouterr().out.split() == [case.name for case in bench.select()]
    for bad in (["nothing"], ["--workers", "-1"], ["--out", str(tmp_path / "no" / "folder")]):
        assert main([*words, *bad]) == 1
        assert capsys.readouterr().err.count("\n") == 1


def test_an_interrupted_command_still_prints_what_it_has_timed(monkeypatch, capsys):
    class Interrupted(Case):
        def trial(self):
            raise KeyboardInterrupt

    cases = [Ones(name="finished", batch=1), Interrupted(name="cut", batch=1)]
    monkeypatch.setattr(bench, "select", lambda *_: cases)
    assert main(["bench", "--device", "cpu", "--seconds", "1e-9", "--markdown"]) == 130
    assert "| finished | right |" in capsys.readouterr().out


def test_no_case_asks_for_an_instruction_set_that_the_cpu_lacks(monkeypatch):
    for sets, asked in (("baseline",), {None}), (("baseline", "avx2"), {None, "avx2"}):
        monkeypatch.setattr(cpu, "instruction_sets", lambda sets=sets: sets)
        assert {case.instructions for case in bench.select()} == asked


def test_the_gpu_report_rehearses_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    script = CHECKOUT / "benchmarks" / "gpu_report.py"
    options = ["--tiny", "--no-tests", "--no-compiled-peers", "--seconds", "0.001"]
    subprocess.run(
        [sys.executable, script, "pcem-batch256", "step-recognizer", *options, "--out", tmp_path],
        check=True,
    )
    assert "| pcem-batch256 | cpu |" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "| step-recognizer | fastpalm |" in (tmp_path / "report.md").read_text(encoding="utf-8")
