"""A network as its file gives it, run on one image at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from closeup_runtime.tensors import Array, Tensors
from closeup_server.graphs.graph import Network


class PlainNetwork:
    def __init__(self, weights: Path, build: Callable[[], Network], output: str | None) -> None:
        """Loads the network. A call gives its `output`, or without one its first."""
        # The catalogue's safetensors have no graph but ours.
        is_onnx = weights.suffix != ".safetensors"
        model = onnx.load(weights, "protobuf") if is_onnx else build().model
        constants = {each.name for each in model.graph.initializer}
        inputs = {
            each.name: (_dims(each), _dtype(each))
            for each in model.graph.input
            if each.name not in constants
        }
        self._image = next(name for name, (dims, _) in inputs.items() if len(dims) == 4)
        (dims, self._dtype), self._side_inputs = inputs.pop(self._image), inputs
        self._channels_last = dims[1] != 3 and (dims[3] == 3 or (dims[3] == 1 and dims[1] != 1))
        self._is_grey = dims[3 if self._channels_last else 1] == 1
        self._output = output or model.graph.output[0].name
        # Only the declared shapes go, so that it also takes a trimmed letterbox.
        for each in (*model.graph.input, *model.graph.output):
            if each.name not in constants and each.type.HasField("tensor_type"):
                each.type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
        # As for the tensor before a ZipMap.
        if self._output not in {each.name for each in model.graph.output}:
            model.graph.output.add(name=self._output)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            # It changes no value, and fails on some files: see exports/quantised.py.
            disabled_optimizers={"QDQPropagationTransformer"},
        )

    def __call__(self, chw: Array) -> Array:
        return np.asarray(_unbatched(self._session.run([self._output], self._feeds(chw))[0]), float)

    def every_output(self, chw: Array) -> Tensors:
        names = [each.name for each in self._session.get_outputs()]
        outputs = zip(names, self._session.run(names, self._feeds(chw)), strict=True)
        return {name: _unbatched(each) for name, each in outputs}

    def _feeds(self, chw: Array) -> Tensors:
        _, height, width = chw.shape
        if self._is_grey:
            chw = (0.299 * chw[0] + 0.587 * chw[1] + 0.114 * chw[2])[None]
        image = chw.transpose(1, 2, 0) if self._channels_last else chw
        image = image if self._dtype.kind == "f" else image.round()
        feeds = {self._image: image[None].astype(self._dtype)}
        for name, (dims, dtype) in self._side_inputs.items():
            if len(dims) == 2:
                feeds[name] = np.array([[width, height]], dtype)
            else:
                feeds[name] = np.ones((1, dims[1] or height, dims[2] or width), dtype)
        return feeds


def _unbatched(output: Array) -> Array:
    """Drops the batch axis, if there is one. A recurrent network has it second."""
    if output.shape[:1] == (1,):
        return output[0, ...]
    return output[:, 0] if output.ndim == 3 and output.shape[1] == 1 else output


def _dims(tensor: onnx.ValueInfoProto) -> list[int]:
    """A tensor's shape, with 0 for a dynamic axis."""
    return [max(dim.dim_value, 0) for dim in tensor.type.tensor_type.shape.dim]


def _dtype(tensor: onnx.ValueInfoProto) -> np.dtype[np.generic]:
    return onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)
