"""Reads what training left: a run's model, and the palms that it saw."""

from fastpalm.runs.weights import Run, is_run, load_model, read_run

__all__ = ["Run", "is_run", "load_model", "read_run"]
