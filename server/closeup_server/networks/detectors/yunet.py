"""YuNet, OpenCV's face detector: boxes, class scores, objectness and points for each stride."""

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, Points
from closeup_server.graphs.graph import Graph, Normalisation, Size
from closeup_server.networks.detectors import grids, signs, yolox
from closeup_server.networks.detectors.family import (
    Decoded,
    Family,
    Letterbox,
    Reading,
    Trial,
    corners,
)


def _read(trial: Trial) -> Reading | None:
    match trial.widths, grids.of_levels(trial.levels, trial.size_hw):
        case (4, 1, classes, fields), (strides, 1) if len(strides) > 1 and not fields % 2:
            if signs.are_scores(trial.output[:, 4 : 5 + classes]):
                return Reading(classes, points=fields // 2, strides=strides)
    return None


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    cells, end = grids.cells(graph.size_hw, reading.strides), 5 + (reading.classes or 0)
    both = graph.op("Mul", graph.columns(output, 4, 5), graph.columns(output, 5, end))
    return Candidates(
        count=dims[0],
        boxes_xyxy=yolox.boxes_on_grid(graph, output, cells[:, :2], cells[:, 2:]),
        class_scores=graph.op("Pow", graph.op("Relu", both), 0.5),
        points=points_on_grid(graph, graph.columns(output, end, dims[1]), cells, reading),
    )


def points_on_grid(graph: Graph, offsets: str, cells: Array, reading: Reading) -> Points:
    """From offsets in strides, each from its cell's corner."""
    in_strides = graph.op("Add", offsets, np.tile(cells[:, :2], reading.points))
    return Points(graph.op("Mul", in_strides, cells[:, 2:]), reading.points, 2)


def _decode_plainly(output: Array, size_hw: Size, reading: Reading) -> Decoded:
    rows, first, end = output.copy(), 0, 5 + (reading.classes or 0)
    for stride in reading.strides:
        y, x = np.mgrid[: size_hw[0] : stride, : size_hw[1] : stride].reshape(2, -1)
        level = rows[first : first + len(x)]
        for column in (0, *range(end, rows.shape[1], 2)):
            level[:, column : column + 2] = level[:, column : column + 2] * stride + np.c_[x, y]
        level[:, 2:4] = np.exp(level[:, 2:4]) * stride
        first += len(x)
    scores = np.sqrt((rows[:, 4:5] * rows[:, 5:end]).clip(0))
    return Decoded(corners(rows), scores.max(axis=1), scores.argmax(axis=1), rows[:, end:])


FAMILY = Family(
    names=("yunet",),
    letterbox=Letterbox("top_left", fill=0),
    normalisation=Normalisation(bgr=True),
    layout="for each stride [grid cells, 4], two of [grid cells, 1], and [grid cells, 2 x points]",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
)
