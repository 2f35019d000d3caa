"""Finished boxes: the NMS-free YOLOv10 and YOLO26, and Ultralytics' exports with nms=True."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.detectors import yolov5, yolov8
from closeup_server.detectors.family import Boxes, are_scores
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.nms import Detections


def _fits(network: Network) -> bool:
    # A YOLOv5 of one class has six columns too, and the last may round to 1.
    if network.output_dims[1:] != (6,) or yolov5.FAMILY.fits(network):
        return False
    rows = network.samples[0]
    # RT-DETR has this shape too, but gives centres and sizes as fractions of the image.
    in_fractions = rows[:, 4].any() and abs(rows[:, :4]).max() < 2
    return bool(not in_fractions and are_scores(rows[:, 4]) and (rows[:, 5] % 1 == 0).all())


def _decode(graph: Graph, output: str, network: Network) -> Detections:
    columns = (graph.columns(output, *span) for span in ((0, 4), (4, 5), (5, 6)))
    return Detections(network.output_dims[0], *columns)


def _decode_plainly(rows: Array, _size_hw: Size) -> Boxes:
    return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)


FAMILY = replace(
    yolov8.FAMILY,
    names=("yolo26", "yolov10", "yolov8", "yolo11", "yolov5"),
    layout="[boxes, 6], each x1, y1, x2, y2, score, class",
    fits=_fits,
    count_classes=lambda _network: None,
    decode=_decode,
    decode_plainly=_decode_plainly,
    needs_nms=False,
)
