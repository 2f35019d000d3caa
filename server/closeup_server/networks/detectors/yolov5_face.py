"""YOLOv5 with landmarks before its class scores, as trained for faces and for number plates."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import extra_columns, signs, yolov5
from closeup_server.networks.detectors.family import Decoded, Reading, Trial, corners


def _read(trial: Trial) -> Reading | None:
    if not yolov5.has_its_rows(trial):
        return None
    values = trial.output[:, 5:]
    seen = values[:, : values.shape[1] - signs.leading_scores(values[:, ::-1])]
    if trial.points is not None:
        points = trial.points
    elif extra_columns.are_coordinates(seen, trial) and not signs.leading_scores(values):
        points = (seen.shape[1] + 1) // 2
    else:
        return None
    classes = values.shape[1] - 2 * points
    if not points or classes < 1 or seen.shape[1] > 2 * points:
        return None
    return Reading(classes, signs.units_of(trial.output[:, :4]), points)


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    return Candidates(
        count=dims[0],
        boxes_xyxy=from_centres(graph, output),
        class_scores=graph.columns(output, 5 + 2 * reading.points, dims[1]),
        objectness=graph.columns(output, 4, 5),
        points=extra_columns.points_in(graph, output, 5, reading),
    )


def _decode_plainly(rows: Array, _size_hw: Size, reading: Reading) -> Decoded:
    scores = rows[:, 4:5] * rows[:, 5 + 2 * reading.points :]
    return Decoded(corners(rows), scores.max(axis=1), scores.argmax(axis=1), rows[:, 5:])


FAMILY = replace(
    yolov5.FAMILY,
    names=("yolov5_face",),
    other_names=(),
    layout="[3 x grid cells, 5 + 2 x points + classes]",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
)
