"""How much arithmetic a network does. Unlike a timing, this is the same on every machine."""

import math

import onnx

Shapes = dict[str, list[int]]


def shapes_in(model: onnx.ModelProto) -> Shapes:
    """Of its tensors, for one image. A side that can't be inferred is 0."""
    single = onnx.ModelProto.FromString(model.SerializeToString())
    single.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    del single.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(single, data_prop=True).graph
    shapes = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in (*graph.input, *graph.value_info, *graph.output)
    }
    return shapes | {each.name: list(each.dims) for each in graph.initializer}


def of_network(model: onnx.ModelProto) -> float:
    shapes = shapes_in(model)
    return sum(of_node(node, shapes) for node in model.graph.node)


def of_node(node: onnx.NodeProto, shapes: Shapes) -> float:
    """The multiplications of a convolution or a matrix product; infinity if they are unknown."""
    first, *others = (shapes.get(name, []) for name in node.input or [""])
    if "Conv" in node.op_type:
        kernel = next((each for each in others if len(each) > 2), [0, 0])
        for_each_value = math.prod(kernel[1:])
    elif "MatMul" in node.op_type or "Gemm" in node.op_type:
        for_each_value = first[-1] if first else 0
    else:
        return 0
    # An output's batch axis may keep the name that the file gave it.
    batch, *sides = shapes.get(node.output[0]) or [0, 0]
    return for_each_value * (batch or 1) * math.prod(sides) or math.inf
