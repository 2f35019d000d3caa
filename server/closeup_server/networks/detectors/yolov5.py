"""YOLOv5: a row for each of a grid cell's three anchors, with its objectness."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.nms import Candidates
from closeup_server.networks.detectors import yolov8
from closeup_server.networks.detectors.family import (
    Boxes,
    are_pixels,
    are_scores,
    cell_counts,
    corners,
)


def _fits(network: Network) -> bool:
    match network.output_dims:
        case (rows, columns) if rows / 3 in cell_counts(network.size_hw):
            sample = network.samples[0]
            return columns > 5 and are_pixels(sample[:, :4]) and are_scores(sample[:, 4:])
    return False


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    count, fields = network.output_dims
    return Candidates(
        count=count,
        boxes_cxcywh=graph.columns(output, 0, 4),
        class_scores=graph.columns(output, 5, fields),
        objectness=graph.columns(output, 4, 5),
    )


def _decode_plainly(rows: Array, _size_hw: Size) -> Boxes:
    return corners(rows), rows[:, 4] * rows[:, 5:].max(axis=1), rows[:, 5:].argmax(axis=1)


FAMILY = replace(
    yolov8.FAMILY,
    names=("yolov5",),
    layout="[3 x grid cells, 5 + classes]",
    fits=_fits,
    count_classes=lambda network: network.output_dims[1] - 5,
    decode=_decode,
    decode_plainly=_decode_plainly,
)
