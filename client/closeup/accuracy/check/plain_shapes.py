"""Rotated boxes as polygons, and masks one pixel at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from closeup import Mask
from closeup.accuracy.check.plain_pixels import Box
from closeup_runtime.tensors import Array

# x and y of each corner, clockwise.
Polygon = list[tuple[float, float]]


def corners(box: Box, radians: float = 0) -> Polygon:
    """Of a box that is turned about its centre."""
    x, y, cos, sin = (
        (box[0] + box[2]) / 2,
        (box[1] + box[3]) / 2,
        math.cos(radians),
        math.sin(radians),
    )
    offsets = [(box[a] - x, box[b] - y) for a, b in ((0, 1), (2, 1), (2, 3), (0, 3))]
    return [(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in offsets]


def in_reported_order(polygon: Polygon) -> Polygon:
    """Starts a rotated box at the long side that runs to the right."""

    def rank(start: Polygon) -> tuple[float, float, float]:
        (x1, y1), (x2, y2), *_ = start
        return round(math.hypot(x2 - x1, y2 - y1), 2), round(x2 - x1, 4), y2 - y1

    return max((polygon[n:] + polygon[:n] for n in range(4)), key=rank)


def hull(polygon: Polygon) -> Box:
    xs, ys = zip(*polygon, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def area(polygon: Polygon) -> float:
    return abs(sum(a[0] * b[1] - a[1] * b[0] for a, b in _sides(polygon))) / 2


def shared_area(polygon: Polygon, other: Polygon) -> float:
    """Cuts away what lies beyond each side of `other`, as Sutherland and Hodgman do."""
    for (x1, y1), (x2, y2) in _sides(other):
        kept = []
        for a, b in _sides(polygon):
            here, there = ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1) for x, y in (a, b))
            if here >= 0:
                kept.append(a)
            if (here >= 0) != (there >= 0):
                share = here / (here - there)
                kept.append((a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])))
        polygon = kept
    return area(polygon)


def iou(first: Polygon, second: Polygon) -> float:
    both = shared_area(first, second)
    return both / (area(first) + area(second) - both) if both > 1e-6 else 0


def joined(pieces: Sequence[Polygon]) -> Polygon:
    """The box around all pieces, with its sides along the first one's."""
    origin, points = np.array(pieces[0][0]), np.concatenate(pieces)
    sides = np.array([pieces[0][1], pieces[0][3]]) - origin
    along = hull(np.linalg.lstsq(sides.T, (points - origin).T, rcond=None)[0].T.tolist())
    return in_reported_order(list(map(tuple, (origin + np.array(corners(along)) @ sides).tolist())))


def _sides(polygon: Polygon) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    return list(zip(polygon, polygon[1:] + polygon[:1], strict=True))


class PlainMask(NamedTuple):
    logits: Array  # The weighted sum of the prototypes.
    covered: Box  # The part of the photo that they lie over, with its padding.

    def at(self, columns: Array, rows: Array, box: Box) -> Array:
        """For each row and column of the photo, whether the logits are above 0 in `box`."""
        values, inside = self.logits, []
        for axis, centres in ((0, columns + 0.5), (1, rows + 0.5)):
            start, stop, cells = self.covered[axis], self.covered[axis + 2], values.shape[1]
            knots = start + (np.arange(cells) + 0.5) * (stop - start) / cells
            values = np.array([np.interp(centres, knots, line) for line in values]).T
            inside.append((box[axis] <= centres) & (centres < box[axis + 2]))
        return np.asarray((values > 0) & np.outer(inside[1], inside[0]))


def served_mask_at(mask: Mask, columns: Array, rows: Array) -> Array:
    """The same for a result's mask. Both lists rise."""
    columns, rows = columns.clip(0, mask.size[1] - 1), rows.clip(0, mask.size[0] - 1)
    pixels = mask.to_array((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    return np.asarray(pixels[np.ix_(rows - rows[0], columns - columns[0])])
