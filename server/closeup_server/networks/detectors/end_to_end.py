"""Finished boxes: the NMS-free YOLOv10 and YOLO26, and Ultralytics' exports with nms=True."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Detections
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import deepstream, extra_columns, signs, yolov8
from closeup_server.networks.detectors.family import Decoded, Reading, Trial


def _read(trial: Trial) -> Reading | None:
    match trial.dims:
        case (_, columns) if columns >= 6 and not deepstream.has_its_rows(trial):
            rows, units = trial.output, signs.units_of(trial.output[:, :4])
            # In fractions, centres and sizes are RT-DETR's.
            is_box = units == "pixels" or signs.are_corners(rows[:, :4])
            if is_box and signs.are_scores(rows[:, 4]) and signs.are_whole(rows[:, 5]):
                return extra_columns.read(rows[:, 6:], trial, units, has_classes=False)
    return None


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Detections:
    boxes, scores, class_ids = (graph.columns(output, *span) for span in ((0, 4), (4, 5), (5, 6)))
    points = extra_columns.points_in(graph, output, 6, reading)
    extras = extra_columns.extras_in(graph, output, dims[1], reading)
    return Detections(dims[0], boxes, scores, class_ids, points, extras)


def _decode_plainly(rows: Array, _size_hw: Size, _reading: Reading) -> Decoded:
    return Decoded(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), rows[:, 6:])


FAMILY = replace(
    yolov8.FAMILY,
    names=("yolo26", "yolov10", "yolov8", "yolo11", "yolov5"),
    layout="[finished boxes, 6], each x1, y1, x2, y2, score, class",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
    needs_nms=False,
)
