"""Ultralytics' oriented boxes: a centre and a size, and at the end of each row an angle.

An angle can't be told from one more score, so only the metadata or `family` chooses these.
"""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Detections, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import end_to_end, extra_columns, grids, signs, yolov8
from closeup_server.networks.detectors.family import Decoded, Reading, Trial, corners

NAME = "obb"


def _read(trial: Trial) -> Reading | None:
    match trial.dims:
        case (fields, count) if fields < count or count in grids.cell_counts(trial.size_hw):
            rows = trial.output.T
            if fields > 5 and signs.are_scores(rows[:, 4:-1]):
                return Reading(fields - 5, signs.units_of(rows[:, :4]), has_angle=True)
    return None


def _read_finished(trial: Trial) -> Reading | None:
    match trial.dims:
        case (_, 7) if signs.are_scores(trial.output[:, 4]) and signs.are_whole(trial.output[:, 5]):
            return Reading(None, signs.units_of(trial.output[:, :4]), has_angle=True)
    return None


def _decode_finished(
    graph: Graph, rows: str, dims: tuple[int, ...], reading: Reading
) -> Detections:
    scores, class_ids = graph.columns(rows, 4, 5), graph.columns(rows, 5, 6)
    angles = extra_columns.extras_in(graph, rows, dims[1], reading)
    return Detections(dims[0], from_centres(graph, rows), scores, class_ids, extras=angles)


def _decode_finished_plainly(rows: Array, _size_hw: Size, _reading: Reading) -> Decoded:
    return Decoded(corners(rows), rows[:, 4], rows[:, 5].astype(int), rows[:, 6:])


FAMILY = replace(
    yolov8.FAMILY,
    names=(NAME,),
    other_names=("yolov8", "yolo11", "yolo12", "yolo26"),
    layout="[4 + classes + angle, boxes]",
    read=_read,
)

# YOLO26, and the others when they are exported with nms=True.
FINISHED = replace(
    end_to_end.FAMILY,
    names=FAMILY.names,
    other_names=FAMILY.other_names,
    layout="[finished boxes, 7], each x, y, width, height, score, class, angle",
    read=_read_finished,
    decode=_decode_finished,
    decode_plainly=_decode_finished_plainly,
)
