"""Geometry: from the detector's pixels to the photo's, and from a box to its crop."""

import math

import numpy as np

from closeup_runtime.tensors import Array


def to_photo(boxes_xyxy: Array, placement: Array, height: int, width: int) -> Array:
    """Undoes the letterbox, clamps to the photo and rounds to a tenth of a pixel."""
    top, left, placed_height, placed_width = placement.tolist()
    scale = np.array([width / placed_width, height / placed_height] * 2)
    boxes = (boxes_xyxy - np.array([left, top] * 2)) * scale
    rounded: Array = boxes.clip(0, [width, height] * 2).round(1)
    return rounded


def has_area(boxes_xyxy: Array) -> Array:
    """False for a box that has no width or height, or a coordinate that is NaN."""
    mask: Array = (boxes_xyxy[:, 2:] > boxes_xyxy[:, :2]).all(axis=1)
    return mask


def cut(image: Array, box_xyxy: list[float], margin: float) -> Array:
    """A view of every pixel that the box touches, once widened by `margin` on each side."""
    x1, y1, x2, y2 = box_xyxy
    dx, dy = margin * (x2 - x1), margin * (y2 - y1)
    rows = slice(max(math.floor(y1 - dy), 0), math.ceil(y2 + dy))
    columns = slice(max(math.floor(x1 - dx), 0), math.ceil(x2 + dx))
    return image[rows, columns]
