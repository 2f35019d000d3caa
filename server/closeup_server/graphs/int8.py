"""Static INT8 quantisation of a network, by ONNX Runtime's own tool."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from closeup_runtime.tensors import Array
from closeup_server.graphs import work
from closeup_server.graphs.graph import Graph, Network, ancestors
from closeup_server.graphs.simplify import simplify

# What `reduce_range` allows. Without VNNI, sums of full 8-bit products saturate.
_LARGEST_WEIGHT = 64
_WEIGHTED = ("Conv", "Gemm", "MatMul")
_LAYER_NORM = "LayerNormalization"
_SIGNS_OF_INT8 = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


def is_quantised(network: Network) -> bool:
    return any(node.op_type in _SIGNS_OF_INT8 for node in network.model.graph.node)


def quantise(network: Network, images: Iterable[Array]) -> Network:
    """A classifier in the QDQ form, with ranges from `images`, each a batch of one."""
    model = _with_named_nodes(network)
    scope = _scope(model)
    if "nodes_to_quantize" not in scope:
        _round_kernels(model, [x for x in model.graph.node if x.op_type == "Conv"])
    return replace(network, model=_quantised(model, images, scope))


def quantise_detector(network: Network, images: Iterable[Array]) -> Network:
    """Only what goes into the convolutions of its body, so that box decoding stays in FP32.

    Depthwise convolutions stay too: they have little of the work, and lose the most.
    In a plain transformer, it is what goes into the products with weights before the heads.
    """
    model = _with_named_nodes(network)
    weights = {each.name: each.dims for each in model.graph.initializer}
    convolutions = [x for x in model.graph.node if x.op_type == "Conv" and x.input[1] in weights]
    body = ancestors(model.graph, {each.input[0] for each in convolutions})
    chosen = [x for x in convolutions if x.output[0] in body and weights[x.input[1]][1] > 1]
    _round_kernels(model, chosen)
    if not chosen:
        nodes = model.graph.node
        body = ancestors(model.graph, {x.input[0] for x in nodes if x.op_type == _LAYER_NORM})
        products = (x for x in nodes if x.op_type == "MatMul" and x.input[1] in weights)
        chosen = [x for x in products if x.output[0] in body]
    if not chosen:
        raise ValueError("it has no convolution but its last")
    return replace(network, model=_quantised(model, images, _inputs_of(chosen)))


def _with_named_nodes(network: Network) -> onnx.ModelProto:
    model = simplify(network).model
    for number, node in enumerate(model.graph.node):
        node.name = f"node_{number}"
    return model


def _quantised(
    model: onnx.ModelProto, images: Iterable[Array], scope: dict[str, Any]
) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as scratch, _no_advice():
        original, quantised = Path(scratch, "original.onnx"), Path(scratch, "quantised.onnx")
        onnx.save(model, original)
        quantization.quantize_static(
            original,
            quantised,
            _Reader({Graph.input: image} for image in images),
            # Unsigned activations with signed weights is the pair that x86 has instructions for.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            **scope,
        )
        return onnx.load(quantised)


def _round_kernels(model: onnx.ModelProto, convolutions: list[onnx.NodeProto]) -> None:
    """Puts each convolution's weights on the quantiser's grid already, by `round_keeping_sums`."""
    kernels = {node.input[1] for node in convolutions}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            weights = numpy_helper.to_array(tensor)
            taps = weights.reshape(*weights.shape[:2], -1)
            steps = np.abs(taps).max(axis=(1, 2), keepdims=True) / _LARGEST_WEIGHT
            rounded = round_keeping_sums(taps / np.where(steps > 0, steps, 1)) * steps
            tensor.CopyFrom(numpy_helper.from_array(rounded.reshape(weights.shape), tensor.name))


def round_keeping_sums(values: Array) -> Array:
    """Rounds each value up or down, so that sums along the last axis move by at most a half.

    Neighbouring pixels are alike, so a kernel's errors then cancel. On ResNet-18 this halves the
    error of the logits.
    """
    nearest = values.round()
    errors = values - nearest
    owed = errors.sum(axis=-1, keepdims=True).round()
    closest_calls = (-errors * np.sign(owed)).argsort(axis=-1).argsort(axis=-1)
    rounded: Array = nearest + np.sign(owed) * (closest_calls < np.abs(owed))
    return rounded


def _scope(model: onnx.ModelProto) -> dict[str, Any]:
    """In a transformer, only what goes into the products with weights.

    The sums that run past its layers hold outliers, next to which 8 bits would keep nothing else.
    """
    head, shapes = _head(model), work.shapes_in(model)
    weights = {each.name for each in model.graph.initializer}
    products = [x for x in model.graph.node if x.op_type == "MatMul" and x.input[1] in weights]
    products = [x for x in products if x.name not in head]
    convolutions = [x for x in model.graph.node if x.op_type == "Conv"]
    in_products, in_convolutions = (
        sum(work.of_node(x, shapes) for x in nodes) for nodes in (products, convolutions)
    )
    if in_products <= in_convolutions:
        return {"nodes_to_exclude": head}
    return _inputs_of(products)


def _inputs_of(nodes: list[onnx.NodeProto]) -> dict[str, Any]:
    operators = sorted({each.op_type for each in nodes})
    return {
        "op_types_to_quantize": operators,
        "nodes_to_quantize": [each.name for each in nodes],
        "extra_options": {"OpTypesToExcludeOutputQuantization": operators},
    }


def _head(model: onnx.ModelProto) -> list[str]:
    """The last layer with weights and all that follows it. In 8 bits, close logits would tie."""
    nodes = model.graph.node
    last = max((n for n, node in enumerate(nodes) if node.op_type in _WEIGHTED), default=0)
    return [node.name for node in nodes[last:]]


class _Reader:
    def __init__(self, feeds: Iterator[dict[str, Array]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


@contextmanager
def _no_advice() -> Iterator[None]:
    """The tool logs advice to the root logger, and gives that a handler if it has none."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
