"""The `onnxruntime` backend of the embedded server."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray

from closeup_server.backends.batch_model import BatchModel, input_of_each

_ONNX_TYPES = {"TYPE_FP16": "float16", "TYPE_FP32": "float", "TYPE_FP64": "double"}


class TritonPythonModel(BatchModel):
    def load(self, version_folder: Path) -> None:
        config, options = self.config, onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.integer_parameter("intra_op_thread_count", 0)
        # An idle thread that spins takes a core from the other stages.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = version_folder / (config["default_model_filename"] or "model.onnx")
        self.session = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"]
        )
        self.inputs = [each["name"] for each in config["input"]]
        self.outputs = [each["name"] for each in config["output"]]
        if len(self.inputs) != len(self.session.get_inputs()):
            raise ValueError("the config must declare every input of the graph, and no other")
        check_tensors(config["input"], self.session.get_inputs())
        check_tensors(config["output"], self.session.get_outputs())

    def run(self, requests: list[Any]) -> list[Any]:
        feeds = {}
        for name in self.inputs:
            parts = input_of_each(requests, name)
            feeds[name] = parts[0] if len(parts) == 1 else np.concatenate(parts)
        results = self.session.run(self.outputs, feeds)

        shares = [split(result, [len(part) for part in parts]) for result in results]
        return [
            pb_utils.InferenceResponse(list(map(pb_utils.Tensor, self.outputs, arrays)))
            for arrays in zip(*shares, strict=True)
        ]


def check_tensors(declared: list[dict[str, Any]], actual: list[Any]) -> None:
    """Types and dims must be the graph's exactly, behind a dynamic batch axis."""
    in_graph = {
        each.name: (each.type, [dim if isinstance(dim, int) else -1 for dim in each.shape])
        for each in actual
    }
    for each in declared:
        kind = _ONNX_TYPES.get(each["data_type"], each["data_type"].removeprefix("TYPE_").lower())
        in_config = (f"tensor({kind})", [-1, *each["dims"]])
        if in_graph.get(each["name"]) != in_config:
            raise ValueError(
                f"{each['name']} is {in_config} in the config, "
                f"but {in_graph.get(each['name'], 'missing')} in the graph"
            )


def split(result: NDArray[Any], batch_sizes: list[int]) -> list[NDArray[Any]]:
    if len(result) != sum(batch_sizes):
        raise ValueError(f"an output has {len(result)} rows for a batch of {sum(batch_sizes)}")
    return np.split(result, np.cumsum(batch_sizes[:-1], dtype=int))
