"""The catalogue's DETR, read as a detector of COCO's 80 classes. graphs/detr.py builds it."""

from closeup_server import coco
from closeup_server.detectors.family import Family, Letterbox
from closeup_server.graphs.graph import Graph, Network, Normalisation
from closeup_server.graphs.nms import Candidates

# A logit for each COCO category id from 0 to 90, and one for "no object".
_FIELDS = 4 + 92


def _count_classes(network: Network) -> int | None:
    return len(coco.LABELS) if network.output_dims[1] == _FIELDS else None


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    height, width = map(float, network.size_hw)
    probabilities = graph.op("Softmax", graph.columns(output, 4, _FIELDS))
    return Candidates(
        count=network.output_dims[0],
        boxes_cxcywh=graph.op("Mul", graph.columns(output, 0, 4), [width, height] * 2),
        class_scores=graph.op("Gather", probabilities, coco.CATEGORY_IDS, axis=2),
    )


FAMILY = Family(
    name="detr",
    letterbox=Letterbox("stretch", antialias=True),
    normalisation=Normalisation(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375)),
    layout=f"[queries, {_FIELDS}]",
    count_classes=_count_classes,
    decode=_decode,
)
