"""A PyTorch checkpoint in safetensors form, read by the names of its modules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError


@dataclass(frozen=True)
class Weights:
    """`(weights / "fc")["bias"]` is the tensor fc.bias, in FP32. Only then is it read."""

    path: Path
    file: Any
    names: frozenset[str]
    prefix: str = ""

    @classmethod
    def read(cls, path: Path) -> "Weights":
        try:
            file = safe_open(path, "numpy")
        except SafetensorError as error:
            raise BuildError(f"{path} is not a safetensors file: {error}.") from error
        return cls(path, file, frozenset(file.keys()))

    def __truediv__(self, module: str | int) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{module}.")

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise BuildError(f"{self.path} holds another network: {self.prefix}{name} is missing.")
        return np.asarray(self.file.get_tensor(self.prefix + name), np.float32)

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.names

    def exists(self) -> bool:
        return any(name.startswith(self.prefix) for name in self.names)

    def numbered(self) -> Iterator["Weights"]:
        """The members of a Sequential or a ModuleList."""
        return takewhile(Weights.exists, (self / index for index in count()))
