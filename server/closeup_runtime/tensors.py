"""The plain types that stand between Triton and the logic, so that it runs without a server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = Mapping[str, Array]


@dataclass(frozen=True)
class OnDevice:
    """A tensor that stays on the GPU. Python can only pass it on."""

    handle: Any
    shape: tuple[int, ...]


class Infer(Protocol):
    def __call__(
        self,
        model: str,
        inputs: Mapping[str, Array | OnDevice],
        outputs: Sequence[str],
        parameters: Mapping[str, str],
        *,
        to_host: bool,
    ) -> Mapping[str, Any]:
        """Raises ModelError. Without `to_host`, an output that is on the GPU stays there."""
