"""A PyTorch checkpoint in safetensors form, read by the names of its modules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError


@dataclass(frozen=True)
class Weights:
    """`(weights / "fc")["bias"]` is the tensor fc.bias."""

    path: Path
    tensors: Mapping[str, Array]
    prefix: str = ""

    @classmethod
    def read(cls, path: Path) -> "Weights":
        try:
            return cls(path, load_file(path))
        except SafetensorError as error:
            raise BuildError(f"{path} is not a safetensors file: {error}.") from error

    def __truediv__(self, module: str | int) -> "Weights":
        return Weights(self.path, self.tensors, f"{self.prefix}{module}.")

    def __getitem__(self, name: str) -> Array:
        if self.prefix + name not in self.tensors:
            raise BuildError(f"{self.path} holds another network: {self.prefix}{name} is missing.")
        return self.tensors[self.prefix + name]

    def exists(self) -> bool:
        return any(name.startswith(self.prefix) for name in self.tensors)

    def numbered(self) -> Iterator["Weights"]:
        """The members of a Sequential or a ModuleList."""
        return takewhile(Weights.exists, (self / index for index in count()))
