"""DETR (Carion et al., 2020) as ONNX, straight from its Hugging Face weights."""

import math
from pathlib import Path

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs import resnet
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.weights import Weights

_WIDTH = 256
_HEADS = 8
_STRIDE = 32


def build(path: Path, size_hw: Size) -> Network:
    """Its output has a row for each query: cx, cy, w, h as fractions, then the class logits."""
    weights, graph = Weights.read(path), Graph(size_hw)
    model = weights / "model"
    positions = _sine_positions(*(math.ceil(side / _STRIDE) for side in size_hw))
    queries = model["query_position_embeddings.weight"]

    x = resnet.features(graph, model / "backbone.conv_encoder.model")
    x = graph.op("Conv", x, model["input_projection.weight"], model["input_projection.bias"])
    memory = graph.op("Transpose", graph.op("Reshape", x, [0, _WIDTH, -1]), perm=[0, 2, 1])
    for layer in (model / "encoder.layers").numbered():
        placed = graph.op("Add", memory, positions)
        memory = _attend(graph, memory, layer, "self_attn", placed, placed, memory)
        memory = _feed_forward(graph, memory, layer)

    placed = graph.op("Add", memory, positions)
    batch = graph.op("Shape", memory, end=1)
    x = graph.op("ConstantOfShape", graph.op("Concat", batch, queries.shape, axis=0))
    for layer in (model / "decoder.layers").numbered():
        asking = graph.op("Add", x, queries)
        x = _attend(graph, x, layer, "self_attn", asking, asking, x)
        x = _attend(graph, x, layer, "encoder_attn", graph.op("Add", x, queries), placed, memory)
        x = _feed_forward(graph, x, layer)
    x = _normalise(graph, x, model / "decoder.layernorm")

    boxes = x
    for index, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        boxes = graph.op(
            activation, _linear(graph, boxes, weights / "bbox_predictor.layers" / index)
        )
    head = weights / "class_labels_classifier"
    rows = graph.op("Concat", boxes, _linear(graph, x, head), axis=-1)
    return graph.as_network(rows, (len(queries), 4 + len(head["bias"])))


def _attend(
    graph: Graph, x: str, layer: Weights, name: str, query: str, key: str, value: str
) -> str:
    """Multi-head attention, added to x and normalised."""

    def heads(tensor: str, projection: str, order: list[int]) -> str:
        projected = _linear(graph, tensor, layer / name / projection)
        return graph.op("Transpose", graph.op("Reshape", projected, [0, 0, _HEADS, -1]), perm=order)

    scaled = graph.op("Mul", heads(query, "q_proj", [0, 2, 1, 3]), (_WIDTH // _HEADS) ** -0.5)
    affinity = graph.op("Softmax", graph.op("MatMul", scaled, heads(key, "k_proj", [0, 2, 3, 1])))
    mixed = graph.op("MatMul", affinity, heads(value, "v_proj", [0, 2, 1, 3]))
    merged = graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, _WIDTH])
    update = _linear(graph, merged, layer / name / "out_proj")
    return _normalise(graph, graph.op("Add", x, update), layer / f"{name}_layer_norm")


def _feed_forward(graph: Graph, x: str, layer: Weights) -> str:
    update = _linear(graph, graph.op("Relu", _linear(graph, x, layer / "fc1")), layer / "fc2")
    return _normalise(graph, graph.op("Add", x, update), layer / "final_layer_norm")


def _linear(graph: Graph, x: str, linear: Weights) -> str:
    return graph.op("Add", graph.op("MatMul", x, linear["weight"].T), linear["bias"])


def _normalise(graph: Graph, x: str, norm: Weights) -> str:
    return graph.op("LayerNormalization", x, norm["weight"], norm["bias"])


def _sine_positions(rows: int, columns: int) -> Array:
    """[rows * columns, width]: interleaved sines and cosines of y, then of x.

    A constant, because the photo is stretched over the whole input and nothing is masked.
    """
    pairs = _WIDTH // 4
    frequencies = 2 * np.pi / 10_000 ** (np.arange(pairs) / pairs)
    fractions = (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns)
    angles = fractions[..., np.newaxis] * frequencies
    waves: Array = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return waves.reshape(rows * columns, _WIDTH)
