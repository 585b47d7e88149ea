"""Timed cases and their peers, shared by `fastpalm bench` and the suites in benchmarks/."""

from fastpalm.bench.catalogue import HEADLINE, select
from fastpalm.bench.results import Result, markdown
from fastpalm.bench.runner import run

__all__ = ["HEADLINE", "Result", "markdown", "run", "select"]
