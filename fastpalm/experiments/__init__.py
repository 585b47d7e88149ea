"""The papers' experiments, from a folder of real palms to a table."""

from fastpalm.experiments.design import Design
from fastpalm.experiments.running import run_experiment

__all__ = ["Design", "run_experiment"]
