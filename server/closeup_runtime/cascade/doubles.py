"""Finds the objects that a detector reports twice, such as one vehicle as a car and as a truck."""

import numpy as np

from closeup_runtime.cascade import rotated
from closeup_runtime.cascade.overlaps import area, meeting
from closeup_runtime.tensors import Array

# A rider and a motorcycle overlap less than this.
_SAME_IOU = 0.85
# Wider than any photo, so that the boxes of a whole batch can lie side by side.
_APART = 4e6


def among(boxes_xyxy: Array, class_ids: Array, photos: Array | int = 0) -> list[int]:
    """The places of the boxes that repeat a better one under another label.

    Each photo's boxes must come best first.
    """
    better, worse = _neighbours(boxes_xyxy[:, 0] + _APART * photos, boxes_xyxy)
    is_rival = class_ids[better] != class_ids[worse]
    if not is_rival.any():
        return []
    better, worse = better[is_rival], worse[is_rival]
    first, second = boxes_xyxy[better], boxes_xyxy[worse]
    both = area(meeting(first, second))
    is_same = both > _SAME_IOU * (area(first) + area(second) - both)
    dropped = set()
    for kept, double in sorted(zip(better[is_same].tolist(), worse[is_same].tolist(), strict=True)):
        if kept not in dropped:
            dropped.add(double)
    return sorted(dropped)


def among_rotated(corners: Array, class_ids: Array) -> list[int]:
    """The same for one photo's rotated boxes. Two that cross may have one hull."""
    is_double = rotated.suppressed(corners, _SAME_IOU, class_ids, same_class=False)
    places: list[int] = np.flatnonzero(is_double).tolist()
    return places


def _neighbours(lefts: Array, boxes_xyxy: Array) -> tuple[Array, Array]:
    """The pairs whose left edges are close enough for that overlap, the lower place first."""
    order = lefts.argsort()
    reaches = lefts + (1 - _SAME_IOU) * (boxes_xyxy[:, 2] - boxes_xyxy[:, 0])
    stops = lefts[order].searchsorted(reaches[order], "right")
    counts = stops - np.arange(1, len(order) + 1)
    first = order.repeat(counts)
    second = order[np.arange(len(first)) + (stops - counts.cumsum()).repeat(counts)]
    return np.minimum(first, second), np.maximum(first, second)
