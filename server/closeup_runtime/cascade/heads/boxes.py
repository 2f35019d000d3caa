"""A detector's rows in; objects in the photo's pixels out.

model_repository/closeup_detector/config.pbtxt describes the rows.
"""

import numpy as np

from closeup_runtime.cascade import windows
from closeup_runtime.cascade.windows import Window
from closeup_runtime.contract.document import Detection
from closeup_runtime.contract.options import Selection
from closeup_runtime.settings import Size
from closeup_runtime.tensors import Array


def read(
    rows: Array, window: Window, photo_hw: Size, selection: Selection
) -> tuple[list[Detection], bool]:
    """The objects that were asked for, best first, and whether a cap dropped any."""
    lowest = min([selection.min_score, *selection.class_min_scores.values()])
    cutoff, rows = rows[-1, 4], rows[:-1][rows[:-1, 4] >= np.float32(lowest)]
    if not len(rows):
        return [], float(cutoff) >= lowest
    scores, class_ids = rows[:, 4], rows[:, 5].astype(int)
    # A corner at infinity must stay a number, or it would spoil the box's other coordinates.
    corners = rows[:, :4].clip(-1e9, 1e9).reshape(-1, 2, 2)
    xyxy = clamp(windows.to_photo(corners, window).reshape(-1, 4), photo_hw)

    thresholds = np.full(len(rows), selection.min_score, np.float32)
    for class_id, min_score in selection.class_min_scores.items():
        thresholds[class_ids == class_id] = min_score
    # A coordinate that is NaN fails the comparison too.
    wanted = (scores >= thresholds) & (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    if selection.class_ids is not None:
        wanted &= np.isin(class_ids, selection.class_ids)
    slots = np.flatnonzero(wanted)

    kept = (column[slots[: selection.max_objects]].tolist() for column in (xyxy, class_ids, scores))
    return list(map(Detection, *kept)), len(slots) > selection.max_objects or float(
        cutoff
    ) >= lowest


def clamp(boxes_xyxy: Array, photo_hw: Size) -> Array:
    """To the photo, and to a tenth of a pixel."""
    rounded: Array = boxes_xyxy.clip(0, photo_hw[::-1] * 2).round(1)
    return rounded
