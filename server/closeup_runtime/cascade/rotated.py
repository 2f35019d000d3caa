"""Rotated boxes, as arrays of [..., 4, 2]: x and y of each corner, clockwise."""

import numpy as np

from closeup_runtime.tensors import Array

_CLOCKWISE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
# In square pixels. Boxes that only touch may seem to share this much.
_ROUNDING = 1e-6


def corners(boxes_xyxy: Array, angles: Array) -> Array:
    """Of [N, 4] boxes, each turned about its centre by its angle in radians."""
    # As complex numbers, a product turns.
    lows, highs = (boxes_xyxy[:, n, np.newaxis] + 1j * boxes_xyxy[:, n + 1, None] for n in (0, 2))
    offsets = _CLOCKWISE[:, 0] * (highs - lows).real + 1j * _CLOCKWISE[:, 1] * (highs - lows).imag
    points = (lows + highs) / 2 + offsets * np.exp(1j * angles)[:, np.newaxis]
    return np.stack([points.real, points.imag], axis=-1)


def lying(boxes: Array) -> Array:
    """The same [N, 4, 2] boxes, each starting with the long side that runs from left to right.

    A network gives one box with either side as its width, and at any of four angles.
    """
    sides = np.roll(boxes, -1, axis=1) - boxes
    lengths = np.linalg.norm(sides, axis=2).round(2)
    # An upright box starts at its top. A square starts with its flatter side.
    rightward = np.where(lengths == lengths.max(axis=1, keepdims=True), sides @ [1, 1e-6], -np.inf)
    order = (rightward.argmax(axis=1)[:, np.newaxis] + np.arange(4)) % 4
    return np.take_along_axis(boxes, order[..., np.newaxis], axis=1)


def degrees(boxes: Array) -> Array:
    """By how much each one's first side is turned from the x axis, clockwise."""
    x, y = np.moveaxis(boxes[..., 1, :] - boxes[..., 0, :], -1, 0)
    angles: Array = np.degrees(np.arctan2(y, x))
    return angles


def hulls(boxes: Array) -> Array:
    """The upright box around each, as x1, y1, x2, y2."""
    return np.concatenate([boxes.min(axis=-2), boxes.max(axis=-2)], axis=-1)


def around(points: Array, like: Array) -> Array:
    """The smallest box that holds these [N, 2] points, with the directions of the box `like`."""
    sides = like[[1, 3]] - like[0]
    within = (points - like[0]) @ np.linalg.pinv(sides)
    lows, highs = within.min(axis=0), within.max(axis=0)
    box: Array = like[0] + (lows + (_CLOCKWISE + 0.5) * (highs - lows)) @ sides
    return box


def area(boxes: Array) -> Array:
    first = boxes[..., 0, :]
    return np.abs(_cross(boxes[..., 1, :] - first, boxes[..., 3, :] - first))


def shared_area(first: Array, second: Array) -> Array:
    """The area that both boxes cover, exactly. The two arrays broadcast.

    Measured along the first's sides, the first is the unit square. With every point of the second's
    outline moved to the nearest one of that square, the outline encloses just what they share.
    """
    across, down = (first[..., [n], :] - first[..., :1, :] for n in (1, 3))
    points, whole = second - first[..., :1, :], _cross(across, down)
    scale = 1 / np.where(whole, whole, 1)
    x, y = _cross(points, down) * scale, _cross(across, points) * scale
    run, rise = np.roll(x, -1, axis=-1) - x, np.roll(y, -1, axis=-1) - y
    # The piece of each side that lies at the square's height.
    y1, y2 = y.clip(0, 1), (y + rise).clip(0, 1)
    x1, x2 = (x + run * ((each - y) / np.where(rise, rise, 1)).clip(0, 1) for each in (y1, y2))
    shared: Array = np.abs((_mean_clipped(x1, x2) * (y2 - y1)).sum(axis=-1) * whole[..., 0])
    return shared


def suppressed(boxes: Array, iou: float, class_ids: Array | None, same_class: bool = True) -> Array:
    """Greedy NMS: for [N, 4, 2] boxes, best first, whether a better one that stays overlaps it.

    With `class_ids`, only boxes of one class are compared, or without `same_class` only of two.
    """
    is_dropped, areas = np.zeros(len(boxes), bool), area(boxes)
    left, top, right, bottom = np.ascontiguousarray(hulls(boxes).T)
    for place in range(len(boxes) - 1):
        if is_dropped[place]:
            continue
        # Only boxes whose hulls meet can overlap, and most pairs end here.
        worse = slice(place + 1, None)
        is_rival = ~is_dropped[worse] & (left[worse] < right[place]) & (right[worse] > left[place])
        is_rival &= (top[worse] < bottom[place]) & (bottom[worse] > top[place])
        if class_ids is not None:
            is_rival &= (class_ids[worse] == class_ids[place]) == same_class
        if len(rivals := place + 1 + np.flatnonzero(is_rival)):
            both = shared_area(boxes[place], boxes[rivals])
            is_dropped[rivals] = both > iou * (areas[place] + areas[rivals] - both) + _ROUNDING
    return is_dropped


def _cross(first: Array, second: Array) -> Array:
    product: Array = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    return product


def _mean_clipped(start: Array, stop: Array) -> Array:
    """The mean of x.clip(0, 1), as x goes from `start` to `stop`."""
    low, high = (each.clip(0, 1) ** 2 / 2 + (each - 1).clip(0) for each in (start, stop))
    is_long = np.abs(stop - start) > 1e-6
    return np.where(is_long, (high - low) / np.where(is_long, stop - start, 1), start.clip(0, 1))
