"""Runs an export at build, and says why when that fails."""

import re

import onnx
import onnxruntime

from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Graph, Network, Size, nodes_in
from closeup_server.networks.exports import edits
from closeup_server.networks.exports.export import Export

# How ONNX Runtime reports an operator that it doesn't know, or has no kernel for.
_LACKING = re.compile(
    r"No Op registered for (\w+)|(\w+)\(-?\d+\) is not a registered"
    r"|Could not find an implementation for (\w+)\(\d+\) node with name '(.*)'"
)


def run(model: onnx.ModelProto, size_hw: Size, batches: list[Array]) -> list[Array]:
    """Runs the model as it will be served, inside a graph that drops its declared shapes."""
    graph = Graph(size_hw)
    output = graph.run(Network(model, size_hw, ()))
    graph.model.graph.output.append(onnx.ValueInfoProto(name=output))
    session = open_session(graph.model)
    return [session.run(None, {graph.input: batch})[0] for batch in batches]


def explain(export: Export, size_hw: Size, error: Exception) -> str:
    hint = ""
    try:
        # The unedited file's own error has the names and the opset that its owner knows.
        open_session(export.model)
    except Exception as unedited:
        error = unedited
    else:
        if None in export.sides:
            hint = (
                f" at the size {list(size_hw)}. Set `size` to the one that it was trained at; "
                "most networks need sides that are multiples of 32. The error was"
            )
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    if lacking := _LACKING.search(str(error)):
        operator, name = lacking[1] or lacking[2] or lacking[3], lacking[4]
        for node in nodes_in(export.model.graph):
            if node.op_type == operator and name in (None, node.name):
                return (
                    f"{export.path} uses the operator {operator} of {node.domain or 'ai.onnx'}, "
                    f"opset {edits.opset_of(export.model, node.domain)}, in the node "
                    f"{node.name or node.output[0]!r}. {runtime} lacks it, at least for these "
                    "types. Export the network without it, or with another opset."
                )
    return f"{runtime} can't run {export.path}{hint}: {str(error).strip()}"


def of_no_fixed_size(export: Export, output: Array) -> BuildError:
    return BuildError(
        f"{export.path} gives {list(output.shape)} for a batch of one image. That has no batch "
        "axis or no fixed size, so photos would get each other's results. Export it without NMS."
    )


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures arrive as exceptions.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
