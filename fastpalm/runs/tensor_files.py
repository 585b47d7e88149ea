"""Safetensors files with a format version and a description, written whole or not at all."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from fastpalm.data.files import write_whole

FORMAT = 1
_KEY = "fastpalm"  # one entry, since safetensors writes several in any order


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = {_KEY: json.dumps({"format": FORMAT, **about})}
    write_whole(path, safetensors.torch.save(plain, metadata), durable=True)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not safetensors: {error}") from None


def read_description(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        text = (file.metadata() or {}).get(_KEY)
    if text is None:
        raise ValueError(f"{path} was not written by `fastpalm train`")
    about: dict[str, Any] = json.loads(text)
    if about["format"] > FORMAT:
        raise ValueError(f"{path} has format {about['format']}: it needs a newer fastpalm")
    return about


def read_tensors(path: Path) -> dict[str, Tensor]:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
