"""Lets ONNX Runtime load a statically quantised graph of a recent opset.

ONNX Runtime moves quantisation across the operators that only rearrange values. From opset 21 on,
the nodes that it adds for this contradict its own change from INT8 to UINT8, and the model fails to
load. Triton's backend can turn off neither step, so the graph gets a fence at those places.
"""

import onnx
from onnx import helper

from closeup_server.networks.exports import edits

_FIRST_OPSET = 21
_CROSSED = {*edits.RESHAPING, "Slice", "MaxPool"}


def fenced(original: onnx.ModelProto) -> onnx.ModelProto:
    nodes = original.graph.node
    quantised = {each.input[0] for each in nodes if each.op_type == "QuantizeLinear"}
    if not quantised or edits.opset_of(original) < _FIRST_OPSET:
        return original
    dequantised = {each.output[0] for each in nodes if each.op_type == "DequantizeLinear"}
    crossed = {each.output[0]: each.input[0] for each in nodes if each.op_type in _CROSSED}
    # Between a DequantizeLinear and a QuantizeLinear there is nothing left to move.
    loose = {x for x, source in crossed.items() if not (source in dequantised and x in quantised)}

    model = edits.copy(original)
    del model.graph.node[:]
    for node in nodes:
        follows = node.output[0] in loose and node.input[0] in dequantised
        if needs_one := follows or (node.op_type == "QuantizeLinear" and node.input[0] in loose):
            fence = f"{node.output[0]}/fence"
            model.graph.node.append(helper.make_node(edits.FENCE, node.input[:1], [fence]))
        model.graph.node.append(node)
        if needs_one:
            model.graph.node[-1].input[0] = fence
    return model
