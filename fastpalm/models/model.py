"""What a run leaves for use: networks that their spec and weights rebuild."""

import hashlib
from dataclasses import asdict
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import nn

Spec = TypeVar("Spec")


class Model(nn.Module, Generic[Spec]):
    """`spec` is a frozen dataclass of JSON values and tuples. A field added later has a default."""

    spec_type: ClassVar[type[Any]]

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec

    def described(self) -> dict[str, Any]:
        spec: Any = self.spec
        return asdict(spec)

    def digest(self) -> str:
        """Return a hash of the spec and the weights, the same on every device."""
        digest = hashlib.sha256(repr(self.described()).encode())
        for _, tensor in sorted(self.state_dict().items()):
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]

    def take_weights(self, other: "Model[Any]") -> None:
        """Copy the weights of a model with the same spec."""
        theirs = other.described()
        for name, value in self.described().items():
            if theirs.get(name) != value:
                raise ValueError(f"--init has {name} {theirs.get(name)!r}, not {value!r}")
        self.load_state_dict(other.state_dict())
