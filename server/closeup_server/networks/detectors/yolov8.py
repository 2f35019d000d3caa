"""YOLOv8 and its successors, as Ultralytics exports them without NMS: a column for each box."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import extra_columns, grids, signs
from closeup_server.networks.detectors.family import (
    UNIT_RANGE,
    Decoded,
    Family,
    Letterbox,
    Reading,
    Trial,
    corners,
)


def _read(trial: Trial) -> Reading | None:
    match trial.dims:
        case (fields, count) if fields < count or count in grids.cell_counts(trial.size_hw):
            rows = trial.output.T
            return extra_columns.read(rows[:, 4:], trial, signs.units_of(rows[:, :4]))
    return None


def _read_rows(trial: Trial) -> Reading | None:
    match trial.dims:
        case (count, fields) if count in grids.cell_counts(trial.size_hw) and fields > 4:
            boxes, scores = trial.output[:, :4], trial.output[:, 4:]
            # YOLOX has offsets there, and DeepStream corners.
            is_ours = extra_columns.are_coordinates(boxes, trial) and not signs.are_corners(boxes)
            if is_ours and trial.labels == fields - 4 and signs.are_scores(scores):
                return Reading(fields - 4, "pixels")
    return None


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    return _decode_rows(graph, graph.op("Transpose", output, perm=[0, 2, 1]), dims[::-1], reading)


def _decode_rows(graph: Graph, rows: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    end = 4 + (reading.classes or 0)
    return Candidates(
        count=dims[0],
        boxes_xyxy=from_centres(graph, rows),
        class_scores=graph.columns(rows, 4, end),
        points=extra_columns.points_in(graph, rows, end, reading),
        extras=extra_columns.extras_in(graph, rows, dims[1], reading),
    )


def _decode_plainly(output: Array, _size_hw: Size, reading: Reading) -> Decoded:
    scores, rest = output[4:][: reading.classes], output[4:][reading.classes :]
    return Decoded(corners(output[:4].T), scores.max(axis=0), scores.argmax(axis=0), rest.T)


FAMILY = Family(
    # YOLOv5u has this head, and so have YOLOv10 and YOLO26 when exported with end2end=False.
    names=("yolov8", "yolo11", "yolov5", "yolov10", "yolo26"),
    other_names=("yolov9", "yolo12"),
    letterbox=Letterbox("centred"),
    normalisation=UNIT_RANGE,
    layout="[4 + classes, boxes]",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
)

# Many converters add a Transpose. With a label too many, a decoded YOLOX looks the same.
IN_ROWS = replace(
    FAMILY,
    layout="[grid cells, 4 + classes]",
    read=_read_rows,
    decode=_decode_rows,
    decode_plainly=lambda rows, size_hw, reading: _decode_plainly(rows.T, size_hw, reading),
    is_distinctive=False,
)
