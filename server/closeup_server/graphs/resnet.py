"""timm's ResNets as ONNX, straight from their weights: PyTorch would be a 5 GB install."""

from pathlib import Path

import numpy as np

from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.weights import Weights

SIZE = (224, 224)
_BATCH_NORM_EPSILON = 1e-5


def build(path: Path, size_hw: Size = SIZE, headless: bool = False) -> Network:
    """It gives logits, or without its head the pooled features."""
    weights, graph = Weights.read(path), Graph(size_hw)
    pooled = graph.op("Flatten", graph.op("GlobalAveragePool", features(graph, weights)))
    head = weights / "fc"
    if headless:
        return graph.as_network(pooled, head["weight"].shape[1:])
    logits = graph.op("Gemm", pooled, head["weight"], head["bias"], transB=1)
    return graph.as_network(logits, head["bias"].shape)


def features(graph: Graph, weights: Weights) -> str:
    """The last feature map, at 1/32 of the input's size."""
    x = graph.op("Relu", _conv(graph, graph.image, weights / "conv1", weights / "bn1", stride=2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        for index, block in enumerate((weights / f"layer{stage}").numbered()):
            x = _block(graph, x, block, stride=2 if stage > 1 and index == 0 else 1)
    return x


def _block(graph: Graph, x: str, block: Weights, stride: int) -> str:
    # The first 3x3 convolution has the stride: a bottleneck's second, a basic block's first.
    strides = [1, stride, 1] if (block / "conv3").exists() else [stride, 1]
    y = x
    for number, step in enumerate(strides, start=1):
        if number > 1:
            y = graph.op("Relu", y)
        y = _conv(graph, y, block / f"conv{number}", block / f"bn{number}", step)
    if (shortcut := block / "downsample").exists():
        x = _conv(graph, x, shortcut / 0, shortcut / 1, stride)
    return graph.op("Relu", graph.op("Add", y, x))


def _conv(graph: Graph, x: str, conv: Weights, norm: Weights, stride: int) -> str:
    """A convolution with its batch normalisation folded in."""
    scale = norm["weight"] / np.sqrt(norm["running_var"] + _BATCH_NORM_EPSILON)
    kernel = conv["weight"] * scale[:, None, None, None]
    bias = norm["bias"] - norm["running_mean"] * scale
    return graph.op("Conv", x, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)
