"""Finished boxes: the NMS-free YOLOv10 and YOLO26, and Ultralytics' exports with nms=True."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.nms import Detections
from closeup_server.networks.detectors import yolov8
from closeup_server.networks.detectors.family import Boxes, are_pixels, are_scores, cell_counts

_USUAL_ROWS = 300


def _fits(network: Network) -> bool:
    if network.output_dims[1:] != (6,):
        return False
    rows, cells = network.samples[0], cell_counts(network.size_hw)
    # A row for each cell or anchor still needs NMS: a YOLO of one class, or DeepStream's export.
    if len(rows) > _USUAL_ROWS and (len(rows) in cells or len(rows) / 3 in cells):
        return False
    return are_pixels(rows[:, :4]) and are_scores(rows[:, 4]) and not (rows[:, 5] % 1).any()


def _decode(graph: Graph, output: str, network: Network) -> Detections:
    columns = (graph.columns(output, *span) for span in ((0, 4), (4, 5), (5, 6)))
    return Detections(network.output_dims[0], *columns)


def _decode_plainly(rows: Array, _size_hw: Size) -> Boxes:
    return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)


FAMILY = replace(
    yolov8.FAMILY,
    names=("yolo26", "yolov10", "yolov8", "yolo11", "yolov5"),
    layout="[finished boxes, 6], each x1, y1, x2, y2, score, class",
    fits=_fits,
    count_classes=lambda _network: None,
    decode=_decode,
    decode_plainly=_decode_plainly,
    needs_nms=False,
)
