"""OWL-ViT: for each patch, a box in fractions of the image and a logit for each name.

A box is a candidate once for each name, and not only for its best. So a name finds the same
objects with the same scores whatever the other names are, until `nms` chooses among labels.
"""

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Detections, from_centres
from closeup_server.graphs.graph import Graph, Normalisation, Size
from closeup_server.networks.detectors.family import Decoded, Family, Letterbox, Reading, corners


def _decode(graph: Graph, output: str, dims: tuple[int, ...], _reading: Reading) -> Detections:
    patches, names = dims[0], dims[1] - 4
    count = patches * names
    logits = graph.op("Reshape", graph.columns(output, 4, dims[1]), [0, count, 1])
    scores = graph.op("Sigmoid", logits)
    boxes = graph.op("Tile", from_centres(graph, output), [1, 1, names])
    # Unlike an Expand, this gives the ids their batch axis and leaves every shape known.
    class_ids = graph.op("Max", graph.op("Neg", scores), (np.arange(count)[:, None] % names) * 1.0)
    return Detections(count, graph.op("Reshape", boxes, [0, count, 4]), scores, class_ids)


def _decode_plainly(rows: Array, _size_hw: Size, _reading: Reading) -> Decoded:
    scores = np.exp(-np.logaddexp(-rows[:, 4:], 0))
    patches, class_ids = np.indices(scores.shape).reshape(2, -1)
    return Decoded(corners(rows)[patches], scores[patches, class_ids], class_ids)


FAMILY = Family(
    names=("owlvit",),
    letterbox=Letterbox("stretch", antialias=True),
    # A checkpoint's own files replace this.
    normalisation=Normalisation(),
    layout="[patches, 4 + names]",
    # Closeup builds its graph, so no file is recognised as one.
    read=lambda _trial: None,
    decode=_decode,
    decode_plainly=_decode_plainly,
    may_give_fractions=True,
)
