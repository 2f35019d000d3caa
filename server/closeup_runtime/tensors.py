"""The plain types that stand between Triton and the logic, so that it runs without a server."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = Mapping[str, Array]
# (model, inputs, output name) -> that output. Raises StageError.
Infer = Callable[[str, Tensors, str], Array]


def text_tensor(text: str) -> Array:
    """A BYTES tensor of shape [1, 1]."""
    return np.array([[text.encode()]], dtype=object)
