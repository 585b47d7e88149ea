"""A recognizer as ONNX, which runs without fastpalm or torch."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

from fastpalm.data.files import AnyPath, write_whole
from fastpalm.runs.weights import load_model

TITLE = "A palm recognizer by fastpalm"  # in the file, which tells it from others


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It speaks of its own deprecations, and of ops of libraries that the model does not use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def export_onnx(run: AnyPath, path: AnyPath) -> int:
    """Write a graph from `images` to unit `embeddings`, and return the size that it takes.

    Images are (N, 1, size, size) float32 in [0, 1].
    """
    model = load_model(run, recipe="recognizer")
    with _quiet_exporter():
        program = torch.onnx.export(
            model,
            (torch.zeros(2, 1, model.size, model.size),),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.doc_string = TITLE
    program.model.metadata_props["matcher"] = model.name
    write_whole(Path(path), program.model_proto.SerializeToString())
    return int(model.size)
