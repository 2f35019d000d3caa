"""Geometry of boxes. Each has x1, y1, x2 and y2 along the last axis, and other axes broadcast."""

import numpy as np

from closeup._types import Array

# A box this near an edge, as a share of its size or the frame's, probably holds only a piece.
_NEAR_EDGE, _NEAR_EDGE_OF_FRAME = 0.05, 0.01


def centres(boxes: Array) -> Array:
    middles: Array = (boxes[..., :2] + boxes[..., 2:]) / 2
    return middles


def sizes(boxes: Array) -> Array:
    """Width and height, which are at least a pixel."""
    sides: Array = np.maximum(boxes[..., 2:] - boxes[..., :2], 1)
    return sides


def shared_area(a: Array, b: Array) -> Array:
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    areas: Array = np.maximum(sides, 0).prod(axis=-1)
    return areas


def iou(a: Array, b: Array) -> Array:
    shared = shared_area(a, b)
    ratios: Array = shared / (sizes(a).prod(axis=-1) + sizes(b).prod(axis=-1) - shared)
    return ratios


def share_inside(inner: Array, outer: Array) -> Array:
    shares: Array = shared_area(inner, outer) / sizes(inner).prod(axis=-1)
    return shares


def grown(boxes: Array, shares: Array) -> Array:
    extra = (boxes[..., 2:] - boxes[..., :2]) * shares
    return np.concatenate([boxes[..., :2] - extra, boxes[..., 2:] + extra], axis=-1)


def cut_sides(box: Array, size_wh: Array, whole_size: Array | float = 0) -> Array:
    """For each of the box's four sides, whether it lies on the frame's edge or beyond.

    The box around an object's last corner is as inexact as that of its `whole_size`.
    """
    margin = np.maximum(
        _NEAR_EDGE * np.maximum(sizes(box), whole_size), _NEAR_EDGE_OF_FRAME * size_wh
    )
    return np.concatenate([box[..., :2] <= margin, box[..., 2:] >= size_wh - margin], axis=-1)
