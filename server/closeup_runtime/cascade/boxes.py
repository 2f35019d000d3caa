"""Geometry: from the detector's pixels to the photo's, and from a box to its crop."""

import math

import numpy as np

from closeup_runtime.tensors import Array


def to_photo(boxes_xyxy: Array, placement: Array, height: int, width: int) -> Array:
    """Undoes the letterbox."""
    top, left, placed_height, placed_width = placement.tolist()
    scale = np.array([width / placed_width, height / placed_height] * 2)
    return clamp((boxes_xyxy - np.array([left, top] * 2)) * scale, height, width)


def clamp(boxes_xyxy: Array, height: int, width: int) -> Array:
    """To the photo, and to a tenth of a pixel."""
    rounded: Array = boxes_xyxy.clip(0, [width, height] * 2).round(1)
    return rounded


def has_area(boxes_xyxy: Array) -> Array:
    """False for a box that has no width or height, or a coordinate that is NaN."""
    mask: Array = (boxes_xyxy[:, 2:] > boxes_xyxy[:, :2]).all(axis=1)
    return mask


def part(box_xyxy: list[float], region: list[float]) -> list[float]:
    """`region` is x1, y1, x2, y2 as fractions of the box."""
    x1, y1, x2, y2 = box_xyxy
    starts, sides = (x1, y1) * 2, (x2 - x1, y2 - y1) * 2
    return [start + side * share for start, side, share in zip(starts, sides, region, strict=True)]


def cut(image: Array, box_xyxy: list[float], margin: float) -> Array:
    """A view of every pixel that the box touches, once widened by `margin` on each side."""
    x1, y1, x2, y2 = box_xyxy
    height, width, _ = image.shape
    return image[_span(y1, y2, margin, height), _span(x1, x2, margin, width)]


def _span(start: float, stop: float, margin: float, size: int) -> slice:
    """Never empty. Rounding keeps 0.1 * 30 from touching a fourth pixel."""
    extra = margin * (stop - start)
    first = min(max(math.floor(round(start - extra, 6)), 0), size - 1)
    return slice(first, max(math.ceil(round(stop + extra, 6)), first + 1))
