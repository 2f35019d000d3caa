"""YOLOv5: a row for each of a grid cell's three anchors, with its objectness."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import deepstream, extra_columns, grids, signs, yolov8
from closeup_server.networks.detectors.family import Decoded, Reading, Trial, corners


def has_its_rows(trial: Trial) -> bool:
    match trial.dims:
        case (rows, columns) if rows / 3 in grids.cell_counts(trial.size_hw) and columns > 5:
            return signs.are_scores(trial.output[:, 4]) and not deepstream.FAMILY.read(trial)
    return False


def _read(trial: Trial) -> Reading | None:
    if not has_its_rows(trial):
        return None
    return extra_columns.read(trial.output[:, 5:], trial, signs.units_of(trial.output[:, :4]))


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    end = 5 + (reading.classes or 0)
    return Candidates(
        count=dims[0],
        boxes_xyxy=from_centres(graph, output),
        class_scores=graph.columns(output, 5, end),
        objectness=graph.columns(output, 4, 5),
        points=extra_columns.points_in(graph, output, end, reading),
        extras=extra_columns.extras_in(graph, output, dims[1], reading),
    )


def _decode_plainly(rows: Array, _size_hw: Size, reading: Reading) -> Decoded:
    scores, rest = rows[:, 5:][:, : reading.classes], rows[:, 5:][:, reading.classes :]
    return Decoded(corners(rows), rows[:, 4] * scores.max(axis=1), scores.argmax(axis=1), rest)


FAMILY = replace(
    yolov8.FAMILY,
    names=("yolov5",),
    other_names=("yolov7",),
    layout="[3 x grid cells, 5 + classes]",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
)
