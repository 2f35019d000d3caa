"""An ONNX graph in ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from closeup_runtime.tensors import Array, Tensors
from closeup_server.engines.session import Signature

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


class OnnxRuntimeSession:
    def __init__(self, model: Path | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # An idle thread that spins takes a core from the other stages.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        self.inputs = _signature(self._session.get_inputs())
        self.outputs = _signature(self._session.get_outputs())

    def run(self, outputs: Sequence[str], feeds: Tensors) -> list[Array]:
        results: list[Array] = self._session.run(outputs, feeds)
        return results


def _signature(tensors: list[Any]) -> Signature:
    signature = {}
    for each in tensors:
        kind = each.type.removeprefix("tensor(").removesuffix(")")
        shape = [dim if isinstance(dim, int) else -1 for dim in each.shape]
        signature[each.name] = (_NUMPY_NAMES.get(kind, kind), shape)
    return signature
