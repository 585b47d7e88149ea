"""A kernel's source with its constants filled in."""

from dataclasses import dataclass
from importlib import resources

import torch

TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.uint8: "u8"}


@dataclass(frozen=True)
class Program:
    source: str  # self-contained; its entry point is `kernel`
    threads: int
    shared_bytes: int


def _declaration(name: str, value: object) -> str:
    if isinstance(value, torch.dtype):
        value = TYPES[value]
    if not isinstance(value, tuple):
        return f"#define {name} {int(value) if isinstance(value, bool) else value}"
    items = value or (0.0,)  # C++ has no empty arrays
    kind = "float" if isinstance(items[0], float) else "short"
    return f"__device__ const {kind} {name}[] = {{{', '.join(map(repr, items))}}};"


def program(*files: str, threads: int, shared_bytes: int = 0, **constants: object) -> Program:
    """Join files under constants: a tuple becomes an array, and all else a macro."""
    declarations = [_declaration(*item) for item in {"THREADS": threads, **constants}.items()]
    folder = resources.files(__package__)
    texts = [folder.joinpath(name).read_text("utf-8") for name in ("common.cuh", *files)]
    return Program("\n".join(declarations + texts), threads, shared_bytes)
