"""Trained runs as streams of labelled images."""

from fastpalm.generate.stream import Sampling, Stream

__all__ = ["Sampling", "Stream"]
