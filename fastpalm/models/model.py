"""What a run leaves for use: networks that their spec and weights rebuild."""

from dataclasses import asdict
from typing import Any, ClassVar, Generic, TypeVar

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

    def take_weights(self, other: "Model[Any]") -> None:
        """Copy the weights of a model with the same spec."""
        theirs = other.described()
        for name, value in self.described().items():
            if theirs.get(name) != value:
                raise ValueError(f"--init has {name} {theirs.get(name)!r}, not {value!r}")
        self.load_state_dict(other.state_dict())
