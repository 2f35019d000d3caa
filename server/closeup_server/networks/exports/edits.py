"""Edits that leave a graph's values as they are."""

from graphlib import TopologicalSorter

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from closeup_server.graphs.graph import OPSET, nodes_in

# They hand on the values that they get.
RESHAPING = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
# Of one tensor, it changes nothing, and yet no optimiser removes it.
FENCE = "Sum"


def only_output(original: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """With the nodes that this output needs, sorted: some FP16 converters leave them unsorted."""
    nodes = original.graph.node
    maker = {output: n for n, node in enumerate(nodes) for output in filter(None, node.output)}
    needs: dict[int, list[int]] = {}
    waiting = [maker[name]]
    while waiting:
        if (number := waiting.pop()) not in needs:
            needs[number] = [maker[each] for each in _reads(nodes[number]) if each in maker]
            waiting += needs[number]

    model = copy(original)
    del model.graph.node[:], model.graph.output[:], model.graph.value_info[:]
    model.graph.node.extend(nodes[number] for number in TopologicalSorter(needs).static_order())
    model.graph.output.extend(each for each in original.graph.output if each.name == name)
    return model


def opset_of(model: onnx.ModelProto, domain: str = "") -> int:
    spellings = (domain,) if domain not in ("", "ai.onnx") else ("", "ai.onnx")
    return max((each.version for each in model.opset_import if each.domain in spellings), default=0)


def last_node(model: onnx.ModelProto, tensor: str, passing: set[str]) -> onnx.NodeProto | None:
    """The one that computes a tensor, looking through operators of the kinds in `passing`."""
    makers = {output: node for node in model.graph.node for output in node.output}
    node = makers.get(tensor)
    while node and (node.op_type in passing or (node.op_type, len(node.input)) == (FENCE, 1)):
        node = makers.get(node.input[0])
    return node


def constants_of(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    nodes = (each for each in model.graph.node if each.op_type == "Constant")
    constants = {x.output[0]: x.attribute[0].t for x in nodes if x.attribute[0].name == "value"}
    return constants | {tensor.name: tensor for tensor in model.graph.initializer}


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    return model if opset_of(model) >= OPSET else version_converter.convert_version(model, OPSET)


def with_any_batch(original: onnx.ModelProto) -> onnx.ModelProto:
    """An export for one image has a 1 baked into the target of each Reshape and Resize."""
    model = copy(original)
    graph = model.graph
    constants = constants_of(original)
    of_the_image = {graph.input[0].name}
    nodes = list(graph.node)
    del graph.node[:]
    for node in nodes:
        if node.op_type != "Shape" and of_the_image.intersection(_reads(node)):
            of_the_image.update(node.output)
            has_target = (node.op_type, len(node.input)) in (("Reshape", 2), ("Resize", 4))
            if has_target and node.input[-1] in constants:
                _free_target(graph, node, numpy_helper.to_array(constants[node.input[-1]]).tolist())
        graph.node.append(node)
    # Without the Constant nodes that held the old targets.
    return only_output(model, graph.output[0].name)


def _free_target(graph: onnx.GraphProto, node: onnx.NodeProto, target: list[int]) -> None:
    if target[:1] != [1]:
        return
    name = node.input[-1] = f"{node.output[0]}/target"
    if node.op_type == "Reshape":
        # A 0 copies the real batch, unless the attribute allowzero makes it literal.
        del node.attribute[:]
        graph.initializer.append(numpy_helper.from_array(np.array([0, *target[1:]]), name))
        return
    graph.initializer.append(numpy_helper.from_array(np.array(target[1:]), f"{name}/rest"))
    graph.node.append(helper.make_node("Shape", node.input[:1], [f"{name}/batch"], end=1))
    graph.node.append(helper.make_node("Concat", [f"{name}/batch", f"{name}/rest"], [name], axis=0))


def _reads(node: onnx.NodeProto) -> list[str]:
    """The branches of an If or a Loop read tensors too."""
    inner = (each for attribute in node.attribute for each in nodes_in(attribute.g))
    return [name for each in (node, *inner) for name in each.input]


def copy(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    return model
