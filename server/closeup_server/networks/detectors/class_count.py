"""How many classes a detector has whose output holds class ids, and no score for each class."""

import onnx
from onnx import numpy_helper, shape_inference

from closeup_server.networks.exports import edits
from closeup_server.networks.exports.export import dims_of


def in_graph(model: onnx.ModelProto) -> int | None:
    counts = _divisors(model) or _ranked_lengths(model)
    return counts.pop() if len(counts) == 1 else None


def _divisors(model: onnx.ModelProto) -> set[int]:
    """Some rank all pairs of a box and a class, and divide the best places by the classes."""
    constants = edits.constants_of(model)
    places = {node.output[1] for node in model.graph.node if node.op_type == "TopK"}
    divisors: set[int] = set()
    for node in model.graph.node:
        if not node.input or node.input[0] not in places:
            continue
        if node.op_type in edits.RESHAPING:
            places.update(node.output)
        elif node.op_type in ("Div", "Mod") and node.input[1] in constants:
            divisors.update(map(int, numpy_helper.to_array(constants[node.input[1]]).ravel()))
    return divisors


def _ranked_lengths(model: onnx.ModelProto) -> set[int]:
    """The others take each box's best class."""
    axes = {
        node.input[0]: next((each.i for each in node.attribute if each.name == "axis"), 0)
        for node in model.graph.node
        if node.op_type == "ArgMax"
    }
    tensors = shape_inference.infer_shapes(model, data_prop=True).graph.value_info if axes else []
    known = {each.name: dims_of(each) for each in tensors if each.name in axes}
    return {length for name, dims in known.items() if dims and (length := dims[axes[name]])}
