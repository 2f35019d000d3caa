"""Classifiers that end in a ZipMap, which pairs scores with labels, as Custom Vision's do."""

import onnx
from onnx import helper

_FLOAT = onnx.TensorProto.FLOAT


def remove(model: onnx.ModelProto) -> list[str] | None:
    """Puts the scores before a ZipMap in its place. Returns their labels, if it has any."""
    outputs = {each.name for each in model.graph.output}
    ends = (x for x in model.graph.node if x.op_type == "ZipMap" and x.output[0] in outputs)
    if (node := next(ends, None)) is None:
        return None
    # Such a file gives its best label too, as a text or an integer.
    kept = {x.name: x for x in model.graph.output if x.type.tensor_type.elem_type == _FLOAT}
    kept[node.input[0]] = helper.make_tensor_value_info(node.input[0], _FLOAT, [None, None])
    del model.graph.output[:]
    model.graph.output.extend(kept.values())
    names = [name.decode(errors="replace") for each in node.attribute for name in each.strings]
    return names or None
