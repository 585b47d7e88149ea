from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from fastpalm.cli.outputs import check_free
from fastpalm.cli.terminal import say


@dataclass(frozen=True)
class Args:
    """Write a recognizer as ONNX, with its preprocessing: grey images in, unit embeddings out."""

    model: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    """What `fastpalm train recognizer` wrote."""
    file: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="FILE")]
    """A new file, or an earlier export."""


def run(args: Args) -> int:
    from fastpalm.runs import read_run
    from fastpalm.runs.export import TITLE, export_onnx

    read_run(args.model)
    check_free(args.file, TITLE, "export")
    size = export_onnx(args.model, args.file)
    say(f"Wrote {args.file}: images (N, 1, {size}, {size}), float32 in [0, 1] -> unit embeddings")
    return 0
