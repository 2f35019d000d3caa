"""DeepStream-Yolo's exports: a box, its best score and that class for each anchor, before NMS."""

from dataclasses import replace

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Detections, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import grids, signs, yolov8
from closeup_server.networks.detectors.family import Decoded, Reading, Trial, corners

_USUAL_FINISHED_ROWS = 300


def has_its_rows(trial: Trial) -> bool:
    """A small input may have as many anchors as finished boxes, but those come sorted."""
    rows = trial.output
    is_sorted = len(rows) <= _USUAL_FINISHED_ROWS and not (np.diff(rows[:, 4]) > 0).any()
    return grids.has_a_row_for_each_anchor(len(rows), trial.size_hw) and not is_sorted


def _read(trial: Trial) -> Reading | None:
    # Some of its versions give the three as separate outputs.
    if trial.output.shape[1:] != (6,) or trial.widths not in ((), (4, 1, 1)):
        return None
    boxes, (scores, class_ids) = trial.output[:, :4], trial.output[:, 4:].T
    if not (has_its_rows(trial) and signs.are_scores(scores) and signs.are_whole(class_ids)):
        return None
    # A YOLO of one class has six columns too, and its class score may round to 1.
    has_edges = (boxes[:, 2:] > boxes[:, :2]).mean() > 0.95 and boxes[:, :2].mean() > 1
    if not (trial.widths or has_edges or scores[class_ids != 1].any()):
        return None
    # Its early versions gave centres and sizes.
    return Reading(None, signs.units_of(boxes), gives_corners=signs.are_corners(boxes))


def decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Detections:
    boxes = graph.columns(output, 0, 4) if reading.gives_corners else from_centres(graph, output)
    return Detections(dims[0], boxes, graph.columns(output, 4, 5), graph.columns(output, 5, 6))


def decode_plainly(rows: Array, _size_hw: Size, reading: Reading) -> Decoded:
    boxes = rows[:, :4] if reading.gives_corners else corners(rows)
    return Decoded(boxes, rows[:, 4], rows[:, 5].astype(int))


FAMILY = replace(
    yolov8.FAMILY,
    names=("deepstream",),
    other_names=(*yolov8.FAMILY.all_names, "yolov6", "yolov7"),
    layout="[grid cells or anchors, 6], each a box, its score and its class",
    read=_read,
    decode=decode,
    decode_plainly=decode_plainly,
    normalised_like="YOLOv5 and its successors",
)
