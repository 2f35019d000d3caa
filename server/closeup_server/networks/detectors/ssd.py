"""The corners of boxes and their class scores as two outputs, as UltraFace and YOLO-NAS give."""

from dataclasses import replace

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates
from closeup_server.graphs.graph import Graph, Normalisation, Size
from closeup_server.networks.detectors import end_to_end, signs
from closeup_server.networks.detectors.family import (
    UNIT_RANGE,
    Decoded,
    Family,
    Letterbox,
    Reading,
    Trial,
    Units,
    spare_class,
)


def _read(trial: Trial, units: Units) -> Reading | None:
    if len(trial.widths) != 2 or len(trial.levels) != 1:
        return None
    boxes, scores = trial.output[:, :4], trial.output[:, 4:]
    if not (signs.are_corners(boxes) and signs.are_scores(scores)):
        return None
    # Boxes at the rim reach beyond the image, so the largest value would mislead.
    if units != ("fractions" if 0 < abs(boxes).max() < 2 or 0 < np.median(boxes) < 1 else "pixels"):
        return None
    columns = scores.shape[1]
    shows_background = columns > 1 and signs.sum_to_one(scores) and np.median(scores[:, 0]) > 0.5
    if shows_background or trial.labels == columns - 1:
        remark = None if shows_background else spare_class("first")
        return Reading(columns - 1, units, class_columns=tuple(range(1, columns)), remark=remark)
    return Reading(columns, units)


def _decode(graph: Graph, output: str, dims: tuple[int, ...], reading: Reading) -> Candidates:
    scores = graph.columns(output, dims[1] - (reading.classes or 0), dims[1])
    return Candidates(dims[0], graph.columns(output, 0, 4), scores)


def _decode_plainly(rows: Array, _size_hw: Size, reading: Reading) -> Decoded:
    scores = rows[:, 5:] if reading.class_columns else rows[:, 4:]
    return Decoded(rows[:, :4], scores.max(axis=1), scores.argmax(axis=1))


def _read_finished(trial: Trial) -> Reading | None:
    if trial.widths != (4, 1, 1) or not trial.has_nms:
        return None
    # Rows without an object hold -1.
    rows = trial.output.clip(0)
    is_ours = signs.units_of(rows[:, :4]) == "pixels" and signs.are_scores(rows[:, 4])
    return Reading(None, "pixels") if is_ours and signs.are_whole(rows[:, 5]) else None


FAMILY = Family(
    names=("ssd",),
    letterbox=Letterbox("stretch"),
    normalisation=Normalisation(mean=(127,) * 3, std=(128,) * 3),
    layout="[boxes, 4] of corners in fractions, and [boxes, classes]",
    read=lambda trial: _read(trial, "fractions"),
    decode=_decode,
    decode_plainly=_decode_plainly,
    may_give_fractions=True,
    normalised_like="UltraFace",
)

IN_PIXELS = replace(
    FAMILY,
    letterbox=Letterbox("centred"),
    normalisation=UNIT_RANGE,
    layout="the same, with corners in pixels",
    read=lambda trial: _read(trial, "pixels"),
    normalised_like="YOLO-NAS",
)

# YOLO-NAS exports itself like this by default.
WITH_NMS = replace(
    IN_PIXELS,
    layout="after an NMS of its own: [finished boxes, 4], their scores and their classes",
    read=_read_finished,
    decode=end_to_end.FAMILY.decode,
    decode_plainly=end_to_end.FAMILY.decode_plainly,
    needs_nms=False,
)
