"""Turns an export into a Network: FP32 [batch, 3, height, width] in, one FP32 tensor out."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Graph, Network, Size, nodes_in
from closeup_server.networks.exports import edits, quantised, trials
from closeup_server.networks.exports.export import Export, is_integer

# BT.601, as in OpenCV and Pillow.
_LUMA = np.array([0.299, 0.587, 0.114]).reshape(3, 1, 1)

log = logging.getLogger(__name__)


def to_network(export: Export, size_hw: Size, output: str) -> Network:
    if any(each.name == output and is_integer(each) for each in export.model.graph.output):
        raise BuildError(
            f"The output {output!r} of {export.path} holds integers, whose scale is unknown. "
            "Export it with scores as floats."
        )
    images = np.random.default_rng(0).random((2, 3, *size_hw), np.float32)
    # Values of both usual ranges, so that the two outputs differ whichever the network expects.
    images[1] *= 255
    try:
        inner = edits.upgraded(edits.only_output(export.model, output))
        model = _with_our_input(export, inner, size_hw)
        first, second = trials.run(model, size_hw, [images[:1], images[1:]])
        # CRNN and other recurrent networks give [steps, batch, characters].
        if steps_first := first.ndim == 3 and first.shape[1] == 1 < len(first):
            model = _with_our_input(export, inner, size_hw, steps_first)
            first, second = first.swapaxes(0, 1), second.swapaxes(0, 1)
    except Exception as error:  # onnx and ONNX Runtime share no base class.
        raise BuildError(trials.explain(export, size_hw, error)) from error
    if first.shape[:1] != (1,) or first.shape != second.shape or not first.size:
        raise trials.of_no_fixed_size(export, first)
    alone = np.concatenate([first, second])
    unbatched = Network(model, size_hw, alone.shape[1:], batches=False, samples=alone)

    # Noise holds no objects, so no trial could show that such an NMS skips an image.
    if has_nms(unbatched):
        return unbatched
    freed = _with_our_input(export, edits.with_any_batch(inner), size_hw, steps_first)
    if _batch_matches(freed, size_hw, images, alone):
        return replace(unbatched, model=freed, batches=True)
    return unbatched


def warn_if_unbatched(path: Path, network: Network) -> None:
    if network.batches:
        return
    cause = "gives other results in a batch than alone"
    if has_nms(network):
        cause = "has an NMS of its own, which exporters trace image by image"
    log.warning("%s %s, so it is served unbatched.", path, cause)


def at_size(network: Network, size_hw: Size) -> Network | None:
    """The same network on images of another size, or None if its size is baked in."""
    images = np.zeros((2 if network.batches else 1, 3, *size_hw), np.float32)
    try:
        (output,) = trials.run(network.model, size_hw, [images])
    except Exception:
        return None
    return replace(network, size_hw=size_hw, output_dims=output.shape[1:], samples=output)


def has_nms(network: Network) -> bool:
    return any(node.op_type == "NonMaxSuppression" for node in nodes_in(network.model.graph))


def _with_our_input(
    export: Export, inner: onnx.ModelProto, size_hw: Size, steps_first: bool = False
) -> onnx.ModelProto:
    graph = Graph(size_hw)
    image = graph.image
    if export.channels == 1:
        image = graph.op("ReduceSum", graph.op("Mul", image, _LUMA), [1])
    if export.channels_last:
        image = graph.op("Transpose", image, perm=[0, 2, 3, 1])
    if export.takes_bytes:
        image = graph.op("Round", image)
    output = graph.run(Network(inner, size_hw, ()), image)
    if steps_first:
        output = graph.op("Transpose", output, perm=[1, 0, 2])
    # ONNX Runtime would warn of each one that our edits have left behind.
    graph.drop_unused_constants()
    return quantised.fenced(graph.as_network(output, ()).model)


def _batch_matches(model: onnx.ModelProto, size_hw: Size, images: Array, alone: Array) -> bool:
    # Three, since an edit that mixes images up can still be right for two.
    order = [0, 1, 0]
    try:
        (together,) = trials.run(model, size_hw, [images[order]])
    except Exception:
        return False
    expected = alone[order]
    return together.shape == expected.shape and np.allclose(together, expected, 1e-3, 1e-3, True)
