"""Every case of `fastpalm.bench`, a group each: `pytest benchmarks -k "pcem and not compiled"`."""

import functools

import pytest
import torch

from fastpalm import bench
from fastpalm.bench.measure import Session, Unavailable

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
CONTESTS = [
    pytest.param(case, name, id=f"{device}-{case.name}-{name}")
    for device in DEVICES
    for case in bench.select(device=device)
    for name in case.contender_names()
]
session_of = functools.lru_cache(maxsize=1)(Session)


@pytest.mark.parametrize(("case", "name"), CONTESTS)
def test_speed(benchmark, case, name):
    with case.conditions():
        session = session_of(case)
        (contender,) = (each for each in session.trial.contenders if each.name == name)
        try:
            call = session.checked(contender)
        except Unavailable as cause:
            pytest.skip(f"{name}: {cause}")

        def waited_for():
            call()
            session.finish()

        def setup():
            session.trial.before_each()

        benchmark.group = f"{case.device} {case.name}"
        benchmark.extra_info["first_call"] = session.ready(contender).first_call
        rounds = min(max(round(0.5 / session.seconds(call)), 3), 1000)
        benchmark.pedantic(waited_for, setup=setup, rounds=rounds)
