"""RT-DETR, and D-FINE and DEIM after it, in exports that give scores and no logits."""

from dataclasses import replace

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, Detections, from_centres
from closeup_server.graphs.graph import Graph, Size
from closeup_server.networks.detectors import deepstream, detr, grids, signs
from closeup_server.networks.detectors.family import UNIT_RANGE, Decoded, Reading, Trial, corners


def _read(trial: Trial) -> Reading | None:
    if trial.widths != (4, 1, 1) or trial.has_nms or deepstream.has_its_rows(trial):
        return None
    boxes, (scores, class_ids) = trial.output[:, :4], trial.output[:, 4:].T
    if not (signs.are_corners(boxes) and signs.are_scores(scores) and signs.are_whole(class_ids)):
        return None
    return Reading(None, signs.units_of(boxes), gives_corners=True)


def _read_one_output(trial: Trial) -> Reading | None:
    match trial.dims:
        case (rows, columns) if rows > columns > 4:
            boxes, rest = trial.output[:, :4], trial.output[:, 4:]
            if grids.has_a_row_for_each_anchor(rows, trial.size_hw) and rows != 300:
                return None
            if not signs.are_scores(boxes) or signs.are_corners(boxes):
                return None
            if columns == 6 and signs.are_scores(rest[:, 0]) and signs.are_whole(rest[:, 1]):
                return Reading(None, "fractions")
            return Reading(columns - 4, "fractions") if signs.are_scores(rest) else None
    return None


def _decode(
    graph: Graph, output: str, dims: tuple[int, ...], reading: Reading
) -> Candidates | Detections:
    if reading.classes is None:
        return deepstream.decode(graph, output, dims, reading)
    return Candidates(dims[0], from_centres(graph, output), graph.columns(output, 4, dims[1]))


def _decode_plainly(rows: Array, size_hw: Size, reading: Reading) -> Decoded:
    if reading.classes is None:
        return deepstream.decode_plainly(rows, size_hw, reading)
    return Decoded(corners(rows), rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1))


FAMILY = replace(
    detr.EXPORTED,
    normalisation=UNIT_RANGE,
    layout="[finished boxes, 4], their scores and their classes",
    read=_read,
    decode=_decode,
    decode_plainly=_decode_plainly,
    normalised_like="RT-DETR, D-FINE and DEIM",
)

# Ultralytics' export.
ONE_OUTPUT = replace(
    FAMILY,
    letterbox=replace(FAMILY.letterbox, antialias=False),
    layout="[queries, 4 + classes] or [queries, 6], with centres and sizes in fractions",
    read=_read_one_output,
    normalised_like=None,
)
