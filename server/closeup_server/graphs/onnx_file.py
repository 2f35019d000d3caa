"""Turns someone's ONNX export into a Network that takes a batch. No step relies on node names."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import numpy_helper, version_converter
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import OPSET, Graph, Network, Size

log = logging.getLogger(__name__)


def load(path: Path, size_hw: Size | None = None) -> Network:
    model = _read(path)
    size_hw = _input_size(model, path, size_hw)
    images = np.random.default_rng(0).random((2, 3, *size_hw), np.float32)
    # Values of both usual ranges, so that the two outputs differ whichever the network expects.
    images[1] *= 255
    try:
        model = _upgrade(model)
        alone = np.concatenate(_run(model, size_hw, [images[:1], images[1:]]))
    except Exception as error:  # onnx and ONNX Runtime share no base class.
        raise BuildError(f"ONNX Runtime can't run {path}: {error}") from error
    if len(alone) != len(images):
        raise BuildError(
            f"The output of {path} has no batch axis, so photos would get each other's results. "
            "Export it without NMS."
        )

    freed = _free_batch_axis(model)
    if _batch_matches(freed, size_hw, images, alone):
        return Network(freed, size_hw, alone.shape[1:])
    log.warning("%s gives other results in a batch than alone, so it is served unbatched.", path)
    return Network(model, size_hw, alone.shape[1:], batches=False)


def at_size(network: Network, size_hw: Size) -> Network | None:
    """The same network on images of another size, or None if its size is baked in."""
    images = np.zeros((2 if network.batches else 1, 3, *size_hw), np.float32)
    try:
        (output,) = _run(network.model, size_hw, [images])
    except Exception:
        return None
    return replace(network, size_hw=size_hw, output_dims=output.shape[1:])


def external_data(path: Path) -> list[Path]:
    """The other files that an ONNX file keeps its weights in."""
    try:
        tensors = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
    except DecodeError:
        return []  # `load` reports it.
    names = {ExternalDataInfo(each).location for each in tensors if uses_external_data(each)}
    return [path.parent / name for name in sorted(names)]


def _read(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:
        raise BuildError(f"{path} is not an ONNX model ({error}). Export one.") from error
    # Old exporters list the weights among the inputs.
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    if len(inputs) != 1 or len(model.graph.output) != 1:
        raise BuildError(
            f"{path} must have one input and one output, "
            f"not {len(inputs)} and {len(model.graph.output)}."
        )
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    return model


def _input_size(model: onnx.ModelProto, path: Path, wanted: Size | None) -> Size:
    shape = model.graph.input[0].type.tensor_type.shape
    dims = [dim.dim_value if dim.dim_value > 0 else None for dim in shape.dim]
    if len(dims) != 4 or dims[0] not in (1, None) or dims[1] not in (3, None):
        raise BuildError(f"The input of {path} is {dims}; it must be [1 or any, 3, height, width].")
    height, width = wanted or dims[2:]
    if height is None or width is None:
        raise BuildError(
            f"The input of {path} has no fixed size. For a classifier set size = [height, width]; "
            "export a detector with a fixed size."
        )
    if dims[2] not in (height, None) or dims[3] not in (width, None):
        raise BuildError(f"size is [{height}, {width}], but {path} takes {dims[2:]}.")
    return height, width


def _upgrade(model: onnx.ModelProto) -> onnx.ModelProto:
    version = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    return model if version >= OPSET else version_converter.convert_version(model, OPSET)


def _free_batch_axis(original: onnx.ModelProto) -> onnx.ModelProto:
    """An export for one image has a 1 baked into each Reshape; 0 there copies the real batch."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t

    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    # A constant that another operator reads too must keep its 1.
    shapes -= {name for node in graph.node if node.op_type != "Reshape" for name in node.input}
    for name in shapes & constants.keys():
        shape = numpy_helper.to_array(constants[name]).tolist()
        if shape[:1] == [1]:
            freed = np.array([0, *shape[1:]], np.int64)
            constants[name].CopyFrom(numpy_helper.from_array(freed, constants[name].name))
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in shapes:
            del node.attribute[:]  # allowzero would make the 0 literal.
    return model


def _batch_matches(model: onnx.ModelProto, size_hw: Size, images: Array, alone: Array) -> bool:
    try:
        (together,) = _run(model, size_hw, [images])
    except Exception:
        return False
    return together.shape == alone.shape and np.allclose(together, alone, 1e-3, 1e-3, True)


def _run(model: onnx.ModelProto, size_hw: Size, batches: list[Array]) -> list[Array]:
    """Runs the model as it will be served, inside a graph that drops its declared shapes."""
    graph = Graph(size_hw)
    output = graph.run(Network(model, size_hw, ()))
    graph.model.graph.output.append(onnx.ValueInfoProto(name=output))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures arrive as exceptions.
    session = onnxruntime.InferenceSession(
        graph.model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return [session.run(None, {graph.input: batch})[0] for batch in batches]
