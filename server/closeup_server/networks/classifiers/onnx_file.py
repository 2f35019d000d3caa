"""A classifier in an ONNX file."""

import math

import numpy as np

from closeup_runtime.contract.errors import suggestion
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Network, Size
from closeup_server.networks.classifiers.source import Source, Training, Values
from closeup_server.networks.exports import adapt, edits
from closeup_server.networks.exports.export import Export

_PASSING_ON = {*edits.RESHAPING, "QuantizeLinear", "DequantizeLinear"}


def describe(table: str, export: Export, size_hw: Size, output_name: str | None) -> Source:
    if export.metadata.task not in (None, "classify"):
        raise BuildError(
            f"{table}.model: {export.path} was exported for the task {export.metadata.task!r}, "
            "not as a classifier."
        )
    name = chosen_output(table, export, output_name)
    network = adapt.to_network(export, size_hw, name)
    count = math.prod(network.output_dims)
    if count != max(network.output_dims, default=1):
        raise BuildError(
            f"{export.path} gives {list(network.output_dims)} for an image, "
            "but a classifier gives [classes]."
            + f' If it reads text, set {table}.output = "text".'
            * (len(network.output_dims) == 2)
        )
    return Source(
        weights=export.path,
        output_name=name,
        size_hw=size_hw,
        load=lambda: network,
        count=count,
        values=_values(network),
        training=_training(export),
        is_grey=export.channels == 1,
        takes_bytes=export.takes_bytes,
    )


def _training(export: Export) -> Training:
    names = export.metadata.labels
    if export.metadata.task == "classify" and export.metadata.is_ultralytics:
        return Training(names, (0, 0, 0), (1, 1, 1), "rgb", "bilinear")
    return Training(names, color_order="rgb" if export.channels == 1 else None)


def chosen_output(table: str, export: Export, wanted: str | None) -> str:
    if wanted is None and len(export.outputs) > 1:
        raise BuildError(
            f"{export.path} has the outputs {export.listed_outputs()}. "
            f"Choose one with {table}.output_name."
        )
    if wanted is not None and wanted not in export.outputs:
        hint = suggestion(wanted, export.outputs)
        raise BuildError(f"{table}.output_name: {export.path} has no output {wanted!r}; {hint}")
    return wanted or next(iter(export.outputs))


def _values(network: Network) -> Values:
    """A second softmax would flatten every score without any error."""
    node = edits.last_node(network.model, network.model.graph.output[0].name, _PASSING_ON)
    last, samples = node.op_type if node else "", network.samples.reshape(2, -1)
    if last.endswith("Sigmoid"):
        return "independent"
    if ((samples < 0) | (samples > 1.001)).any():
        return "logits"
    if last.endswith("Softmax") or np.allclose(samples.sum(axis=1), 1, atol=0.01):
        return "distribution"
    return "unclear"
