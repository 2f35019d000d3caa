"""The catalogue's DETR, read as a detector of COCO's 80 classes. graphs/detr.py builds it."""

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Normalisation, Size
from closeup_server.graphs.nms import Candidates
from closeup_server.networks import coco
from closeup_server.networks.detectors.family import Boxes, Family, Letterbox, corners

# A logit for each COCO category id from 0 to 90, and one for "no object".
_FIELDS = 4 + 92


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    height, width = map(float, network.size_hw)
    probabilities = graph.op("Softmax", graph.columns(output, 4, _FIELDS))
    return Candidates(
        count=network.output_dims[0],
        boxes_cxcywh=graph.op("Mul", graph.columns(output, 0, 4), [width, height] * 2),
        class_scores=graph.op("Gather", probabilities, coco.CATEGORY_IDS, axis=2),
    )


def _decode_plainly(rows: Array, size_hw: Size) -> Boxes:
    odds = np.exp(rows[:, 4:] - rows[:, 4:].max(axis=1, keepdims=True))
    scores = odds[:, coco.CATEGORY_IDS] / odds.sum(axis=1, keepdims=True)
    return corners(rows) * (size_hw[::-1] * 2), scores.max(axis=1), scores.argmax(axis=1)


FAMILY = Family(
    names=("detr",),
    letterbox=Letterbox("stretch", antialias=True),
    normalisation=Normalisation(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375)),
    layout=f"[queries, {_FIELDS}]",
    fits=lambda network: network.output_dims[1] == _FIELDS,
    count_classes=lambda _network: len(coco.LABELS),
    decode=_decode,
    decode_plainly=_decode_plainly,
)
