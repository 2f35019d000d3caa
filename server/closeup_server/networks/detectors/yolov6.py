"""YOLOv6: YOLOv5's columns, in a row for each grid cell."""

from dataclasses import replace

from closeup_server.networks.detectors import deepstream, grids, signs, yolov5, yolox
from closeup_server.networks.detectors.family import Reading, Trial


def _read(trial: Trial) -> Reading | None:
    match trial.dims:
        case (rows, columns) if rows in grids.cell_counts(trial.size_hw) and columns > 5:
            boxes, scores = trial.output[:, :4], trial.output[:, 4:]
            # It has no objectness, and fills that column with ones.
            if (scores[:, 0] == 1).all() and signs.are_scores(scores):
                is_other = yolox.FAMILY.read(trial) or deepstream.FAMILY.read(trial)
                return None if is_other else Reading(columns - 5, signs.units_of(boxes))
    return None


FAMILY = replace(
    yolov5.FAMILY,
    names=("yolov6",),
    other_names=(),
    layout="[grid cells, 5 + classes], with an objectness of 1",
    read=_read,
)

# Its first version had an objectness, and so looks like a YOLOX that decodes its own boxes.
FIRST_VERSION = replace(
    FAMILY, layout="the same, with any objectness", read=yolox.DECODED.read, is_distinctive=False
)
