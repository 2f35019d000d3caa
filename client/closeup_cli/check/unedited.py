"""A network as its file gives it, run on one image at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Network


class Unedited:
    def __init__(self, weights: Path, build: Callable[[], Network], output: str | None) -> None:
        # The catalogue's safetensors have no graph but ours.
        is_onnx = weights.suffix != ".safetensors"
        model = onnx.load(weights, "protobuf") if is_onnx else build().model
        constants = {each.name for each in model.graph.initializer}
        (self._input,) = (each for each in model.graph.input if each.name not in constants)
        tensor = self._input.type.tensor_type
        dims = [dim.dim_value for dim in tensor.shape.dim]
        self._channels_last = dims[1] != 3 and (dims[3] == 3 or (dims[3] == 1 and dims[1] != 1))
        self._is_grey = dims[3 if self._channels_last else 1] == 1
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self._output = output or next(
            each.name for each in model.graph.output if len(each.type.tensor_type.shape.dim) != 5
        )
        # Only the declared shapes go, so that it also takes a trimmed letterbox.
        for each in (self._input, *model.graph.output):
            each.type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, chw: Array) -> Array:
        if self._is_grey:
            chw = (0.299 * chw[0] + 0.587 * chw[1] + 0.114 * chw[2])[None]
        image = chw.transpose(1, 2, 0) if self._channels_last else chw
        image = image if self._dtype.kind == "f" else image.round()
        feeds = {self._input.name: image[None].astype(self._dtype)}
        return np.asarray(self._session.run([self._output], feeds)[0][0], float)
