"""YOLOX, as Megvii exports it: offsets on a grid, which are decoded here."""

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.detectors.family import Family, Letterbox
from closeup_server.graphs.graph import Graph, Network, Normalisation, Operand, Size
from closeup_server.graphs.nms import Candidates

_STRIDES = (8, 16, 32)


def _cells(size_hw: Size) -> Array:
    """Column, row and stride of each output row."""
    height, width = size_hw
    return np.array(
        [
            (column, row, stride)
            for stride in _STRIDES
            for row, column in np.ndindex(height // stride, width // stride)
        ],
        np.float32,
    )


def _count_classes(network: Network) -> int | None:
    match network.output_dims:
        case (rows, columns) if rows == len(_cells(network.size_hw)) and columns > 5:
            return columns - 5
    return None


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    cells = _cells(network.size_hw)
    corners: Operand = cells[:, :2]
    strides: Operand = cells[:, 2:]
    if graph.any_size:
        # A smaller input has those of the full grid's cells that lie inside it, in their order.
        height, width = (
            graph.cast(graph.op("Shape", graph.image, start=n, end=n + 1)) for n in (2, 3)
        )
        left, top = (cells[:, :2] * cells[:, 2:]).T
        mask = graph.op("And", graph.op("Less", left, width), graph.op("Less", top, height))
        corners, strides = (graph.op("Compress", x, mask, axis=0) for x in (corners, strides))
    centres = graph.op("Add", graph.columns(output, 0, 2), corners)
    sizes = graph.op("Exp", graph.columns(output, 2, 4))
    return Candidates(
        count=len(cells),
        boxes_cxcywh=graph.op("Mul", graph.op("Concat", centres, sizes, axis=2), strides),
        class_scores=graph.columns(output, 5, network.output_dims[1]),
        objectness=graph.columns(output, 4, 5),
    )


FAMILY = Family(
    name="yolox",
    letterbox=Letterbox("top_left"),
    normalisation=Normalisation(bgr=True),
    layout="[grid cells at strides 8, 16 and 32, 5 + classes]",
    count_classes=_count_classes,
    decode=_decode,
    size_step=_STRIDES[-1],
)
