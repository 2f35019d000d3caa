"""Finds room for labels on a picture, where they hide neither a small object nor each other."""

from collections.abc import Sequence

import numpy as np

from closeup._boxes import shared_area
from closeup._types import Array

Rectangle = tuple[float, float, float, float]

# An object is small if it is narrower or lower than this many lines of text.
_SMALL_LINES = 4
# Labels may hide this much of a larger one, all together.
_SPARE_SHARE = 0.15
# A label that has to stand off from its box does so by these numbers of lines.
_GAPS = (0, 1.25, 2.5)
# Costs, in shares of an object hidden: of each less usual side, and of each line of gap.
_SIDE_COST, _GAP_COST = 0.004, 0.08
_TOP_SHARE, _TOP_COST = 0.4, 4


class LabelPlacer:
    """What is still free on a picture."""

    def __init__(
        self,
        size_wh: tuple[int, int],
        boxes: Sequence[Rectangle],
        keep_clear: Sequence[Rectangle],
        line_height: float,
    ) -> None:
        self._size_wh, self._line_height = size_wh, line_height
        self._boxes = np.array([*boxes, *keep_clear], float).reshape(-1, 4)
        sides = self._boxes[:, 2:] - self._boxes[:, :2]
        self._areas = np.maximum(sides.prod(axis=1), 1)
        is_large = sides.min(axis=1) >= _SMALL_LINES * line_height
        self._spare = np.where(is_large, _SPARE_SHARE * self._areas, 0)
        # An object that fills a thumbnail would otherwise leave no room for its own label.
        self._spare[self._areas > 0.7 * size_wh[0] * size_wh[1]] = np.inf
        # The upper part of a box is where a face is.
        self._tops = self._boxes.copy()
        self._tops[:, 3] -= (1 - _TOP_SHARE) * sides[:, 1]
        self._taken = np.empty((0, 4))

    def take(self, box: Rectangle, width: int, height: int) -> Rectangle | None:
        """The best free place for a label of `box`, or None if there is none near it."""
        if width > self._size_wh[0] or height > self._size_wh[1]:
            return None
        corners, costs = self._candidates(box, width, height)
        corners = corners.round().clip(0, np.subtract(self._size_wh, (width, height)))
        places = np.hstack([corners, np.add(corners, (width, height))])
        hidden = _overlaps(places, self._boxes)
        is_free = (hidden <= self._spare).all(axis=1) & ~_overlaps(places, self._taken).any(axis=1)
        if not is_free.any():
            return None
        harm = hidden + _TOP_COST * _overlaps(places, self._tops)
        best = np.where(is_free, costs + (harm / self._areas).sum(axis=1), np.inf).argmin()
        self._spare -= hidden[best]
        self._taken = np.vstack([self._taken, places[best]])
        left, top, right, bottom = places[best].tolist()
        return left, top, right, bottom

    def _candidates(self, box: Rectangle, width: int, height: int) -> tuple[Array, Array]:
        """Top left corners and their costs. A place outside the picture slides into it."""
        x1, y1, x2, y2 = box
        left, right, top, bottom = x1, x2 - width, y1, y2 - height
        corners, costs = [], []
        for lines in _GAPS:
            gap = lines * self._line_height
            above, below = y1 - height - gap, y2 + gap
            before, after = x1 - width - gap, x2 + gap
            ring = [(left, above), (right, above), (left, below), (right, below)]
            ring += [(after, top), (before, top), (after, bottom), (before, bottom)]
            if lines:
                ring += [(after, above), (before, above), (after, below), (before, below)]
            else:
                ring += [(left, top), (right, top), (left, bottom), (right, bottom)]
            corners += ring
            costs += [side * _SIDE_COST + lines * _GAP_COST for side in range(len(ring))]
        return np.array(corners, float), np.array(costs)


def _overlaps(some: Array, others: Array) -> Array:
    """The area that each rectangle of `some` shares with each of `others`."""
    return shared_area(some[:, np.newaxis], others)
