"""A network whose layers compute in FP16. Its input, its output and its box decoding stay FP32."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from closeup_server.graphs.graph import Network, ancestors, nodes_in

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# YOLOv8's box decoding has a convolution too, with 16 weights.
_FEWEST_WEIGHTS = 65
# They take and give one float type, and CUDA has them in FP16.
_BETWEEN_LAYERS = (
    *("Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "Div", "Erf", "Expand"),
    *("Flatten", "Gather", "GlobalAveragePool", "HardSigmoid", "Identity", "LayerNormalization"),
    *("LeakyRelu", "MaxPool", "Mul", "Pad", "ReduceMean", "Relu", "Reshape", "Resize", "Sigmoid"),
    *("Slice", "Softmax", "Split", "Squeeze", "Sub", "Transpose", "Unsqueeze"),
)
_SUFFIX = "/fp16"


def convert(network: Network) -> Network:
    """A pixel coordinate in FP16 is off by up to half a pixel, so it ends with the last layer."""
    model = onnx.shape_inference.infer_shapes(network.model)
    graph = model.graph
    weights = {each.name: each for each in graph.initializer}
    kinds = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info)}
    kinds |= {x.name: x.type.tensor_type.elem_type for x in graph.output}
    kinds |= {name: each.data_type for name, each in weights.items()}
    floats = {name for name, kind in kinds.items() if kind == TensorProto.FLOAT}
    layers = {
        node.output[0]
        for node in graph.node
        if node.op_type in _LAYERS
        and node.output[0] in floats
        and any(math.prod(weights[x].dims) >= _FEWEST_WEIGHTS for x in node.input if x in weights)
    }
    before_a_layer = ancestors(graph, layers)

    nodes: list[onnx.NodeProto] = []
    halved: set[str] = set()  # Those that exist in FP16, under their name with the suffix.
    computed: set[str] = set()  # Those among them that an FP16 node gave.

    def in_fp16(name: str) -> str:
        if name in weights and name not in halved:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
            graph.initializer.append(numpy_helper.from_array(values, name + _SUFFIX))
        elif name not in halved:
            nodes.append(_cast(name, name + _SUFFIX, TensorProto.FLOAT16))
        halved.add(name)
        return name + _SUFFIX

    for node in graph.node:
        is_between = node.op_type in (*_BETWEEN_LAYERS, *_LAYERS) and computed & set(node.input)
        outputs = list(node.output)
        if outputs[0] not in layers and not (is_between and before_a_layer & set(outputs)):
            nodes.append(node)
            continue
        # Resize takes its scales in FP32 whatever its pixels are.
        for index, name in enumerate(node.input[: 1 if node.op_type == "Resize" else None]):
            node.input[index] = in_fp16(name) if name in floats else name
        node.output[:] = [name + _SUFFIX if name in floats else name for name in outputs]
        computed.update(floats.intersection(outputs))
        halved.update(floats.intersection(outputs))
        nodes += [node, *(_cast(x + _SUFFIX, x, TensorProto.FLOAT) for x in outputs if x in floats)]

    _keep_what_is_used(graph, nodes, computed)
    return replace(network, model=model)


def widen(network: Network) -> Network:
    """An FP16 export in FP32 throughout. Any other network stays as it is."""
    model = deepcopy(network.model)
    graph, half = model.graph, TensorProto.FLOAT16
    attributes = [each for node in graph.node for each in node.attribute]
    for tensor in (*graph.initializer, *(each.t for each in attributes)):
        if tensor.data_type == half:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for cast in (each for each in attributes if each.name == "to" and each.i == half):
        cast.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == half:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return replace(network, model=model)


def _keep_what_is_used(
    graph: onnx.GraphProto, nodes: list[onnx.NodeProto], casts: set[str]
) -> None:
    """Of the casts back to FP32, and of the FP32 weights."""
    everything = helper.make_graph(nodes, "", [], [])
    used = {name for node in nodes_in(everything) for name in node.input}
    used |= {each.name for each in graph.output}
    kept = [x for x in everything.node if x.output[0] in used or x.output[0] not in casts]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(kept)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def _cast(source: str, target: str, kind: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], to=kind)
