"""Trained runs as streams of labelled images."""

from fastpalm.generate.opening import generate_set, open_stream, sampling_of
from fastpalm.generate.stream import Sampling, Stream

__all__ = ["Sampling", "Stream", "generate_set", "open_stream", "sampling_of"]
