"""OWL-ViT (Minderer et al., 2022) as ONNX, straight from its Hugging Face weights.

Each patch of a ViT gives one box, and an embedding that is compared with each name's vector.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from closeup_runtime.tensors import Array
from closeup_server.graphs import transformers
from closeup_server.graphs.encoder import ACTIVATIONS, Encoder, Linear
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.transformers import Architecture
from closeup_server.graphs.weights import Weights

TEXT_MODEL = "owlvit.text_model"


def build(path: Path, architecture: Architecture, size_hw: Size, vectors: Array) -> Network:
    """Its output has a row for each patch: cx, cy, w, h as fractions, then a logit for each name.

    `vectors` has a row of length 1 for each name.
    """
    weights, graph = Weights.read(path), Graph(size_hw)
    encoder, patch = architecture.encoder(graph), transformers.patch_size(weights)
    grid = size_hw[0] // patch[0], size_hw[1] // patch[1]
    tokens = transformers.encode(encoder, weights, "owlvit")
    class_token = graph.op("Slice", tokens, [0], [1], [1])
    patches = graph.op("Slice", tokens, [1], [math.prod(grid) + 1], [1])
    features = encoder.normalise(graph.op("Mul", patches, class_token), weights / "layer_norm")
    boxes = _boxes(encoder, features, weights / "box_head", grid)
    logits = _logits(encoder, features, weights / "class_head", vectors)
    rows = graph.op("Concat", boxes, logits, axis=2)
    return graph.as_network(rows, (math.prod(grid), 4 + len(vectors)))


def for_text(weights: Weights, architecture: Architecture) -> onnx.ModelProto:
    """Its text side, from the embedded tokens on. It gives a vector for the text up to each."""
    model = weights / TEXT_MODEL
    positions = model["embeddings.position_embedding.weight"]
    graph = Graph.after(Network(onnx.ModelProto(), (0, 0), positions.shape))
    causal = np.triu(np.full((len(positions),) * 2, -np.inf), 1)
    encoder = replace(architecture.encoder(graph), mask=causal)
    tokens = graph.op("Add", graph.input, positions)
    tokens = encoder.run(tokens, transformers.layers(model, "owlvit"))
    tokens = encoder.normalise(tokens, model / "final_layer_norm")
    head = Linear.of(weights / "owlvit.text_projection")
    return graph.as_network(encoder.linear(tokens, head), (len(positions), len(head.bias))).model


def _boxes(encoder: Encoder, x: str, head: Weights, grid: Size) -> str:
    for name in ("dense0", "dense1"):
        x = ACTIVATIONS["gelu"](encoder.graph, encoder.linear(x, Linear.of(head / name)))
    last = Linear.of(head / "dense2")
    offsets = encoder.linear(x, last._replace(bias=last.bias + _priors(grid)))
    return encoder.graph.op("Sigmoid", offsets)


def _priors(grid: Size) -> Array:
    """As logits: for each patch, a box of its size around its bottom right corner."""
    corners_xy = (np.indices(grid).reshape(2, -1).T[:, ::-1] + 1) / grid[::-1]
    boxes = np.hstack([corners_xy, np.ones_like(corners_xy) / grid[::-1]])
    logits: Array = np.log((boxes + 1e-4) / (1 - boxes + 1e-4))
    return logits


def _logits(encoder: Encoder, x: str, head: Weights, vectors: Array) -> str:
    graph = encoder.graph
    embeddings, shift, scale = (
        encoder.linear(x, Linear.of(head / name))
        for name in ("dense0", "logit_shift", "logit_scale")
    )
    # The length divides after the last layer, where an FP16 network is back in FP32.
    squares = graph.op("ReduceSum", graph.op("Mul", embeddings, embeddings), [2])
    length = graph.op("Add", graph.op("Sqrt", squares), 1e-6)
    cosines = graph.op("Div", graph.op("MatMul", embeddings, vectors.T), length)
    sharpness = graph.op("Add", graph.op("Elu", scale), 1.0)
    return graph.op("Mul", graph.op("Add", cosines, shift), sharpness)
