"""The transformer encoder that ViT, DINOv2 and both halves of SigLIP and of OWL-ViT share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Operand
from closeup_server.graphs.weights import Weights


class Linear(NamedTuple):
    weight: Array  # [outputs, inputs]
    bias: Array

    @classmethod
    def of(cls, module: Weights) -> "Linear":
        weight = module["weight"]
        return cls(weight, module["bias"] if "bias" in module else np.zeros(len(weight)))

    def times(self, scale: Array | float) -> "Linear":
        """With each output scaled, which costs the served graph nothing."""
        return Linear((self.weight.T * scale).T, self.bias * scale)


class Attention(NamedTuple):
    query: Linear
    key: Linear
    value: Linear
    out: Linear


class Layer(NamedTuple):
    first_norm: Weights
    attention: Attention
    second_norm: Weights
    expand: Linear
    contract: Linear


# All are spelled as PyTorch exports them, which is what the runtimes know how to fuse.
def _gelu(graph: Graph, x: str) -> str:
    gate = graph.op("Add", graph.op("Erf", graph.op("Div", x, math.sqrt(2))), 1.0)
    return graph.op("Mul", graph.op("Mul", x, gate), 0.5)


def _gelu_by_tanh(graph: Graph, x: str) -> str:
    cubic = graph.op("Add", x, graph.op("Mul", graph.op("Pow", x, 3.0), 0.044715))
    gate = graph.op("Add", graph.op("Tanh", graph.op("Mul", cubic, math.sqrt(2 / math.pi))), 1.0)
    return graph.op("Mul", graph.op("Mul", x, 0.5), gate)


def _quick_gelu(graph: Graph, x: str) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", x, 1.702)))


# By their names in config.json.
ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "gelu": _gelu,
    "gelu_new": _gelu_by_tanh,
    "gelu_pytorch_tanh": _gelu_by_tanh,
    "quick_gelu": _quick_gelu,
}


@dataclass(frozen=True)
class Encoder:
    """Its tensors are [batch, tokens, width]."""

    graph: Graph
    heads: int
    epsilon: float
    activation: str
    mask: Array | None = None  # [tokens, tokens], added before each softmax.

    def run(self, x: str, layers: list[Layer], only: int | None = None) -> str:
        """With `only`, the last layer works out just that token, which saves most of its work."""
        for layer in layers:
            tokens = asking = self.normalise(x, layer.first_norm)
            if only is not None and layer is layers[-1]:
                x, asking = (self.graph.op("Gather", each, [only], axis=1) for each in (x, tokens))
            x = self.graph.op("Add", x, self.attend(asking, tokens, layer.attention))
            x = self.feed_forward(x, layer.second_norm, layer.expand, layer.contract)
        return x

    def attend(self, asking: Operand, tokens: str, attention: Attention) -> str:
        graph, width = self.graph, len(attention.query.bias)
        depth = width // self.heads

        def heads(x: Operand, linear: Linear, order: list[int]) -> str:
            split = graph.op("Reshape", self.linear(x, linear), [0, 0, self.heads, depth])
            return graph.op("Transpose", split, perm=order)

        queries = heads(asking, attention.query.times(depth**-0.5), [0, 2, 1, 3])
        affinity = graph.op("MatMul", queries, heads(tokens, attention.key, [0, 2, 3, 1]))
        if self.mask is not None:
            affinity = graph.op("Add", affinity, self.mask)
        values = heads(tokens, attention.value, [0, 2, 1, 3])
        mixed = graph.op("MatMul", graph.op("Softmax", affinity), values)
        merged = graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
        return self.linear(merged, attention.out)

    def feed_forward(self, x: str, norm: Weights, expand: Linear, contract: Linear) -> str:
        hidden = self.linear(self.normalise(x, norm), expand)
        hidden = ACTIVATIONS[self.activation](self.graph, hidden)
        return self.graph.op("Add", x, self.linear(hidden, contract))

    def linear(self, x: Operand, linear: Linear) -> str:
        return self.graph.op("Add", self.graph.op("MatMul", x, linear.weight.T), linear.bias)

    def normalise(self, x: str, norm: Weights) -> str:
        scale, bias = norm["weight"], norm["bias"]
        return self.graph.op("LayerNormalization", x, scale, bias, epsilon=self.epsilon)
