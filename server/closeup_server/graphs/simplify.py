"""A network in the plain form that the rewrites start from."""

import tempfile
from dataclasses import replace
from pathlib import Path

import onnx
import onnxruntime

from closeup_server.graphs.graph import Graph, Network


def simplify(network: Network) -> Network:
    """Constants are folded, and each batch normalisation is part of its convolution."""
    graph = Graph(network.size_hw)
    model = graph.as_network(graph.run(network), network.output_dims).model
    options = onnxruntime.SessionOptions()
    # The higher levels bring in operators that only ONNX Runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "model.onnx"))
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        simplified = onnx.load(options.optimized_model_filepath)
    # ONNX Runtime lists every domain that it knows, and another runtime may refuse those.
    del simplified.opset_import[:]
    simplified.opset_import.extend(model.opset_import)
    return replace(network, model=simplified)
