"""YOLOX, as Megvii exports it: offsets on a grid, which are decoded here."""

from dataclasses import replace

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Normalisation, Operand, Size
from closeup_server.graphs.nms import Candidates
from closeup_server.networks.detectors import yolov5
from closeup_server.networks.detectors.family import Boxes, Family, Letterbox, are_scores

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


def _fits(network: Network, in_pixels: bool) -> bool:
    cells = _cells(network.size_hw)
    match network.output_dims:
        case (count, columns) if count == len(cells) and columns > 5:
            centres = np.nan_to_num(network.samples[0, :, :2])
            # Offsets stay near 0, and decoded centres near their cells.
            near_cells = abs(centres - cells[:, :2] * cells[:, 2:]).mean() < abs(centres).mean()
            return bool(near_cells == in_pixels) and are_scores(network.samples[0, :, 4:])
    return False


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


def _decode_plainly(output: Array, size_hw: Size) -> Boxes:
    rows, first = output.copy(), 0
    for stride in (8, 16, 32):
        y, x = np.indices((size_hw[0] // stride, size_hw[1] // stride)).reshape(2, -1)
        level = rows[first : first + len(x)]
        level[:, 0], level[:, 1] = (level[:, 0] + x) * stride, (level[:, 1] + y) * stride
        level[:, 2:4] = np.exp(level[:, 2:4]) * stride
        first += len(x)
    return yolov5.FAMILY.decode_plainly(rows, size_hw)


FAMILY = Family(
    names=("yolox",),
    letterbox=Letterbox("top_left"),
    normalisation=Normalisation(bgr=True),
    layout="[grid cells at strides 8, 16 and 32, 5 + classes]",
    fits=lambda network: _fits(network, in_pixels=False),
    count_classes=yolov5.FAMILY.count_classes,
    decode=_decode,
    decode_plainly=_decode_plainly,
    size_step=_STRIDES[-1],
)

# Exported with --decode_in_inference. YOLOv6 gives the same, but takes RGB of 0-1.
DECODED = replace(
    FAMILY,
    layout="the same, with boxes in pixels",
    fits=lambda network: _fits(network, in_pixels=True),
    decode=yolov5.FAMILY.decode,
    decode_plainly=yolov5.FAMILY.decode_plainly,
    is_distinctive=False,
    size_step=None,
)
