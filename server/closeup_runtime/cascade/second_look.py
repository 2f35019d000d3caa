"""Searches a picture again at half the size, for a network that misses what fills its input."""

from dataclasses import replace

import numpy as np

from closeup_runtime.cascade import merging, windows
from closeup_runtime.cascade.windows import Windows
from closeup_runtime.contract.document import Detection
from closeup_runtime.settings import Fitting
from closeup_runtime.tensors import Array

# Of the input's shorter side. SCRFD's scores begin to fall above this, and end at 0.75.
_LARGE = 0.6


def is_needed(found: list[Detection], min_score: float, seen: Array, fitting: Fitting) -> bool:
    """Whether a corner of the box `seen` has room for a large object, clear of the found ones.

    `min_score` is the configured one. A request for weaker objects must not lose the large one.
    """
    side = _large_side(seen, fitting)
    if (seen[2:] - seen[:2] < side).any():
        return False
    centres = _corners([x for x in found if x.score >= min_score]).reshape(-1, 2, 2).mean(axis=1)
    near_start, near_end = centres < seen[:2] + side, centres > seen[2:] - side
    return any(
        not (across[:, 0] & down[:, 1]).any()
        for across in (near_start, near_end)
        for down in (near_start, near_end)
    )


def planned(seen: Array, fitting: Fitting) -> Windows:
    height, width = fitting.size_hw
    return windows.onto(seen, replace(fitting, size_hw=(height // 2, width // 2)))


def merged(
    first: list[Detection], second: list[Detection], seen: Array, fitting: Fitting
) -> list[Detection]:
    """Best first. The second look adds only large objects, and only new ones."""
    corners = _corners(second)
    is_large = (corners[:, 2:] - corners[:, :2]).max(axis=1) >= _large_side(seen, fitting)
    is_new = ~merging.same_boxes(corners, _corners(first)).any(axis=1)
    added = [second[each] for each in np.flatnonzero(is_large & is_new)]
    return sorted([*first, *added], key=lambda each: -each.score)


def _large_side(seen: Array, fitting: Fitting) -> float:
    """In the photo's pixels."""
    shrinking = max((seen[2:] - seen[:2]) / fitting.size_hw[::-1])
    return float(_LARGE * min(fitting.size_hw) * shrinking)


def _corners(objects: list[Detection]) -> Array:
    return np.array([each.box_xyxy for each in objects]).reshape(-1, 4)
