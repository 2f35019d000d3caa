"""A detector's rows in; objects in the photo's pixels out.

model_repository/closeup_detector/config.pbtxt describes the rows.
"""

import numpy as np

from closeup_runtime.cascade import windows
from closeup_runtime.cascade.windows import PixelBox, Window
from closeup_runtime.contract.document import Detection
from closeup_runtime.settings import Selection
from closeup_runtime.tensors import Array

# The first column of the points.
_POINTS = 6
_FAR = 1e9


def read(
    rows: Array, window: Window, seen: PixelBox, selection: Selection
) -> tuple[list[Detection], bool]:
    """The objects that were asked for, best first, and whether a cap dropped any.

    `seen` is the part of the photo that the window shows. No box reaches out of it.
    """
    lowest = min([selection.min_score, *selection.class_min_scores.values()])
    cutoff, rows = rows[-1, 4], rows[:-1][rows[:-1, 4] >= np.float32(lowest)]
    if not len(rows):
        return [], float(cutoff) >= lowest
    scores, class_ids = rows[:, 4], rows[:, 5].astype(int)
    # A corner at infinity must stay a number, or it would spoil the box's other coordinates.
    corners = rows[:, :4].clip(-_FAR, _FAR).reshape(-1, 2, 2)
    xyxy = clamp(windows.to_photo(corners, window).reshape(-1, 4), seen)

    thresholds = np.full(len(rows), selection.min_score, np.float32)
    for class_id, min_score in selection.class_min_scores.items():
        thresholds[class_ids == class_id] = min_score
    # A coordinate that is NaN fails the comparison too.
    wanted = (scores >= thresholds) & (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    if selection.class_ids is not None:
        wanted &= np.isin(class_ids, selection.class_ids)
    if has_points := rows.shape[1] > _POINTS:
        wanted &= (np.abs(rows[:, _POINTS:]) < _FAR).all(axis=1)
    slots = np.flatnonzero(wanted)
    kept = slots[: selection.max_objects]

    columns = [xyxy[kept], class_ids[kept], scores[kept]]
    if has_points:
        columns.append(_points(rows[kept], window))
    is_capped = len(slots) > len(kept) or float(cutoff) >= lowest
    return list(map(Detection, *(each.tolist() for each in columns))), is_capped


def clamp(boxes_xyxy: Array, seen: PixelBox) -> Array:
    """To that part of the photo, and to a tenth of a pixel."""
    rounded: Array = boxes_xyxy.clip(seen[:2] * 2, seen[2:] * 2).round(1)
    return rounded


def _points(rows: Array, window: Window) -> Array:
    """They may lie outside the photo: moved onto its edge, they would turn an aligned crop."""
    count = (rows.shape[1] - _POINTS) // 3
    points = rows[:, _POINTS:].astype(float).reshape(len(rows), count, 3)
    places = windows.to_photo(points[..., :2], window).round(1)
    return np.concatenate([places, points[..., 2:].round(4)], axis=2)
