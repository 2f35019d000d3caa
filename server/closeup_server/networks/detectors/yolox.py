"""YOLOX, as Megvii exports it: offsets on a grid, which are decoded here."""

from dataclasses import replace

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, from_centres
from closeup_server.graphs.graph import Graph, Normalisation, Operand, Size
from closeup_server.networks.detectors import deepstream, extra_columns, signs, yolov5
from closeup_server.networks.detectors.family import Decoded, Family, Letterbox, Reading, Trial

_STRIDES = (8, 16, 32)


def _cells(size_hw: Size) -> Array:
    """Column, row and stride of each output row."""
    height, width = size_hw
    return np.array(
        [
            (column, row, stride)
            for stride in _STRIDES
            for row, column in np.ndindex(height // stride, width // stride)
        ],
        np.float32,
    )


def _read(trial: Trial, is_decoded: bool) -> Reading | None:
    cells = _cells(trial.size_hw)
    match trial.dims:
        case (count, columns) if count == len(cells) and columns > 5:
            if not signs.are_scores(trial.output[:, 4:]) or deepstream.FAMILY.read(trial):
                return None
            centres, places = np.nan_to_num(trial.output[:, :2]), cells[:, :2] * cells[:, 2:]
            # Offsets stay near 0, and decoded centres near their cells.
            if abs(centres - places).mean() < abs(centres).mean() or _is_yolov6(trial):
                reading = Reading(columns - 5, "pixels")
            elif abs(centres * trial.size_hw[::-1] - places).mean() < cells[:, 2].mean():
                reading = Reading(columns - 5, "fractions")
            else:
                reading = Reading(columns - 5)
            return reading if bool(reading.box_units) == is_decoded else None
    return None


def _is_yolov6(trial: Trial) -> bool:
    has_objectness = (trial.output[:, 4] != 1).any()
    return not has_objectness and extra_columns.are_coordinates(trial.output[:, :4], trial)


def _decode(graph: Graph, output: str, dims: tuple[int, ...], _reading: Reading) -> Candidates:
    cells = _cells(graph.size_hw)
    corners: Operand = cells[:, :2]
    strides: Operand = cells[:, 2:]
    if graph.any_size:
        # A smaller input has those of the full grid's cells that lie inside it, in their order.
        height, width = (
            graph.cast(graph.op("Shape", graph.image, start=n, end=n + 1)) for n in (2, 3)
        )
        left, top = (cells[:, :2] * cells[:, 2:]).T
        mask = graph.op("And", graph.op("Less", left, width), graph.op("Less", top, height))
        corners, strides = (graph.op("Compress", x, mask, axis=0) for x in (corners, strides))
    return Candidates(
        count=len(cells),
        boxes_xyxy=boxes_on_grid(graph, output, corners, strides),
        class_scores=graph.columns(output, 5, dims[1]),
        objectness=graph.columns(output, 4, 5),
    )


def boxes_on_grid(graph: Graph, rows: str, cells_xy: Operand, strides: Operand) -> str:
    """From a centre's offset in its cell and the logarithm of a size, both in strides."""
    centres = graph.op("Add", graph.columns(rows, 0, 2), cells_xy)
    sizes = graph.op("Exp", graph.columns(rows, 2, 4))
    return from_centres(graph, graph.op("Mul", graph.op("Concat", centres, sizes, axis=2), strides))


def _decode_plainly(output: Array, size_hw: Size, reading: Reading) -> Decoded:
    rows, first = output.copy(), 0
    for stride in (8, 16, 32):
        y, x = np.indices((size_hw[0] // stride, size_hw[1] // stride)).reshape(2, -1)
        level = rows[first : first + len(x)]
        level[:, 0], level[:, 1] = (level[:, 0] + x) * stride, (level[:, 1] + y) * stride
        level[:, 2:4] = np.exp(level[:, 2:4]) * stride
        first += len(x)
    return yolov5.FAMILY.decode_plainly(rows, size_hw, reading)


FAMILY = Family(
    names=("yolox",),
    letterbox=Letterbox("top_left"),
    normalisation=Normalisation(bgr=True),
    layout="[grid cells at strides 8, 16 and 32, 5 + classes]",
    read=lambda trial: _read(trial, is_decoded=False),
    decode=_decode,
    decode_plainly=_decode_plainly,
    size_step=_STRIDES[-1],
)

# Exported with --decode_in_inference. YOLOv6 gives the same, but takes RGB of 0-1.
DECODED = replace(
    FAMILY,
    layout="the same, with boxes in pixels",
    read=lambda trial: _read(trial, is_decoded=True),
    decode=yolov5.FAMILY.decode,
    decode_plainly=yolov5.FAMILY.decode_plainly,
    is_distinctive=False,
    size_step=None,
)
