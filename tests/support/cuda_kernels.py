"""Which operators ONNX Runtime runs on CUDA, at opset 17.

The facts are from its docs/OperatorKernels.md, for the operators and types that we meet.
"""

import onnx
from onnx import TensorProto

_FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
_NUMBERS = {*_FLOATS, TensorProto.INT32, TensorProto.INT64}
_ANY = {*_NUMBERS, TensorProto.UINT8, TensorProto.BOOL}
# By the type of the first input.
_KERNELS = {
    **dict.fromkeys(("ArgMax", "Conv", "Exp", "Gemm", "GlobalAveragePool", "MatMul"), _FLOATS),
    **dict.fromkeys(("LayerNormalization", "MaxPool", "Pad", "Relu", "Resize"), _FLOATS),
    **dict.fromkeys(("Abs", "Sigmoid", "Softmax"), _FLOATS),
    **dict.fromkeys(("Elu", "Erf", "Neg", "Sqrt", "Tile"), _FLOATS),
    **dict.fromkeys(("Add", "Div", "Greater", "Max", "Mul", "Pow", "ReduceSum"), _NUMBERS),
    **dict.fromkeys(("Sign", "Sub", "TopK"), _NUMBERS),
    **dict.fromkeys(("Clip", "GatherND"), (*_FLOATS, TensorProto.INT64)),
    **dict.fromkeys(("Cast", "Concat", "Expand", "Flatten", "Gather", "GatherElements"), _ANY),
    **dict.fromkeys(("Reshape", "ScatterND", "Shape", "Slice", "Split", "Transpose"), _ANY),
    "Unsqueeze": _ANY,
    "ConstantOfShape": {TensorProto.INT64},
    "Where": {TensorProto.BOOL},
}


def host_steps(model):
    """The operators that the table doesn't have, with their types."""
    assert [each.version for each in model.opset_import if not each.domain] == [17]
    graph = onnx.shape_inference.infer_shapes(model).graph
    kinds = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info)}
    kinds |= {each.name: each.data_type for each in graph.initializer}
    used = {(node.op_type, kinds[node.input[0]]) for node in graph.node if node.input}
    return {op for op, kind in used if kind not in _KERNELS.get(op, ())}
