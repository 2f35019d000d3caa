"""ViT, DINOv2, SigLIP and OWL-ViT's trunk as ONNX, straight from their Hugging Face weights."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from closeup_runtime.tensors import Array
from closeup_server.graphs.encoder import Attention, Encoder, Layer, Linear
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.weights import Weights

Family = Literal["vit", "dinov2", "siglip", "owlvit"]


@dataclass(frozen=True)
class Architecture:
    """What the weights' own shapes don't tell."""

    family: Family
    heads: int
    epsilon: float
    activation: str

    def encoder(self, graph: Graph) -> Encoder:
        return Encoder(graph, self.heads, self.epsilon, self.activation)


def build(path: Path, architecture: Architecture, size_hw: Size, headless: bool) -> Network:
    """It gives its classifier's logits, or without that head the features."""
    weights, graph = Weights.read(path), Graph(size_hw)
    encoder, family, model = architecture.encoder(graph), architecture.family, trunk(weights)
    # Only ViT's classifier does without the patches' tokens.
    only = 0 if family == "vit" or (family == "dinov2" and headless) else None
    tokens = encode(encoder, weights, family, only)

    if family != "siglip":
        pooled = graph.op("Gather", tokens, 0, axis=1)
    elif headless:
        pooled = _pool_by_attention(encoder, tokens, model / "head")
    else:
        pooled = graph.op("ReduceMean", tokens, axes=[1], keepdims=0)
    if headless:
        return graph.as_network(pooled, (width(weights),))
    if family == "dinov2":
        patches = graph.op("Slice", tokens, [1], [2**31 - 1], [1])
        mean = graph.op("ReduceMean", patches, axes=[1], keepdims=0)
        pooled = graph.op("Concat", pooled, mean, axis=1)
    head = Linear.of(weights / "classifier")
    return graph.as_network(encoder.linear(pooled, head), head.bias.shape)


def encode(encoder: Encoder, weights: Weights, family: Family, only: int | None = None) -> str:
    """The image's tokens after the last layer. A class token comes first, except in SigLIP."""
    model = trunk(weights)
    tokens = _embed(encoder.graph, model / "embeddings", family)
    if family == "owlvit":
        tokens = encoder.normalise(tokens, model / "pre_layernorm")
    return encoder.normalise(encoder.run(tokens, layers(model, family), only), _last_norm(model))


def for_text(model: Weights, architecture: Architecture) -> onnx.ModelProto:
    """SigLIP's text side, from the embedded tokens on."""
    positions = model["embeddings.position_embedding.weight"]
    graph = Graph.after(Network(onnx.ModelProto(), (0, 0), positions.shape))
    encoder, head = architecture.encoder(graph), Linear.of(model / "head")
    tokens = graph.op("Add", graph.input, positions)
    last = encoder.run(tokens, layers(model, "siglip"), only=len(positions) - 1)
    pooled = graph.op("Flatten", encoder.normalise(last, model / "final_layer_norm"))
    return graph.as_network(encoder.linear(pooled, head), head.bias.shape).model


def trunk(weights: Weights) -> Weights:
    """A checkpoint with a head, or with a text side, keeps the image encoder under a name."""
    modules = (weights / name for name in ("vit", "dinov2", "vision_model", "owlvit.vision_model"))
    return next(filter(Weights.exists, modules), weights)


def width(weights: Weights) -> int:
    return len(_last_norm(trunk(weights))["bias"])


def patch_size(weights: Weights) -> Size:
    height, width = _projection(trunk(weights) / "embeddings")["weight"].shape[2:]
    return height, width


def _projection(embeddings: Weights) -> Weights:
    siglip = embeddings / "patch_embedding"
    return siglip if siglip.exists() else embeddings / "patch_embeddings.projection"


def _last_norm(model: Weights) -> Weights:
    return model / ("post_layernorm" if "post_layernorm.bias" in model else "layernorm")


def _embed(graph: Graph, embeddings: Weights, family: Family) -> str:
    if family == "siglip":
        positions = embeddings["position_embedding.weight"]
    elif family == "owlvit":
        first, positions = np.split(embeddings["position_embedding.weight"], [1])
    else:
        first, positions = np.split(embeddings["position_embeddings"][0], [1])
    conv = _projection(embeddings)
    kernel, bias = Linear.of(conv)
    patch, channels = kernel.shape[2:], len(kernel)
    x = graph.op("Conv", graph.image, kernel, bias, strides=patch)
    grid = graph.size_hw[0] // patch[0], graph.size_hw[1] // patch[1]
    x = graph.op("Add", x, _positions(graph, positions, grid))
    x = graph.op(
        "Transpose", graph.op("Reshape", x, [0, channels, math.prod(grid)]), perm=[0, 2, 1]
    )
    if family == "siglip":
        return x
    # The class token comes first. Unlike an Expand, this leaves every shape known.
    leading = np.zeros((math.prod(grid) + 1, channels))
    token = embeddings["class_embedding" if family == "owlvit" else "cls_token"]
    leading[0] = token.ravel() + first[0]
    return graph.op("Add", graph.op("Pad", x, [0, 1, 0, 0, 0, 0]), leading)


def _positions(graph: Graph, learned: Array, grid: Size) -> str | Array:
    """[1, width, rows, columns]. Each runtime works the resize out once, as it loads the graph."""
    side = math.isqrt(len(learned))
    rows, columns = grid if math.prod(grid) == len(learned) != side**2 else (side, side)
    maps = learned.T.reshape(1, -1, rows, columns)
    if (rows, columns) == grid:
        return maps
    return graph.op("Resize", maps, "", "", [*maps.shape[:2], *grid], mode="cubic")


def layers(model: Weights, family: Family) -> list[Layer]:
    if family in ("siglip", "owlvit"):
        return [_clip_layer(each) for each in (model / "encoder.layers").numbered()]
    read = _vit_layer if family == "vit" else _dinov2_layer
    return [read(each) for each in (model / "encoder.layer").numbered()]


def _vit_attention(layer: Weights) -> Attention:
    names = ("attention.query", "attention.key", "attention.value", "output.dense")
    return Attention(*(Linear.of(layer / "attention" / name) for name in names))


def _vit_layer(layer: Weights) -> Layer:
    return Layer(
        layer / "layernorm_before",
        _vit_attention(layer),
        layer / "layernorm_after",
        Linear.of(layer / "intermediate.dense"),
        Linear.of(layer / "output.dense"),
    )


def _dinov2_layer(layer: Weights) -> Layer:
    attention = _vit_attention(layer)
    return Layer(
        layer / "norm1",
        attention._replace(out=attention.out.times(layer["layer_scale1.lambda1"])),
        layer / "norm2",
        Linear.of(layer / "mlp.fc1"),
        Linear.of(layer / "mlp.fc2").times(layer["layer_scale2.lambda1"]),
    )


def _clip_layer(layer: Weights) -> Layer:
    projections = (layer / f"self_attn.{name}_proj" for name in ("q", "k", "v", "out"))
    return Layer(
        layer / "layer_norm1",
        Attention(*map(Linear.of, projections)),
        layer / "layer_norm2",
        Linear.of(layer / "mlp.fc1"),
        Linear.of(layer / "mlp.fc2"),
    )


def _pool_by_attention(encoder: Encoder, tokens: str, head: Weights) -> str:
    """One learned token asks all the others."""
    joined = (np.split(head[f"attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    query, key, value = map(Linear, *joined)
    attention = Attention(query, key, value, Linear.of(head / "attention.out_proj"))
    x = encoder.attend(head["probe"], tokens, attention)
    expand, contract = Linear.of(head / "mlp.fc1"), Linear.of(head / "mlp.fc2")
    return encoder.graph.op(
        "Flatten", encoder.feed_forward(x, head / "layernorm", expand, contract)
    )
