"""The grids that one-stage detectors lay over their input, one for each stride."""

import math
from itertools import product

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Size

# The usual heads, and those with one level fewer, one more, or both ends added.
_STRIDES = ((8, 16, 32), (16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16, 32, 64))


def shape(size_hw: Size, stride: int) -> Size:
    return math.ceil(size_hw[0] / stride), math.ceil(size_hw[1] / stride)


def cell_counts(size_hw: Size) -> list[int]:
    """How many grid cells a YOLO may have at this input size."""
    return [sum(math.prod(shape(size_hw, x)) for x in each) for each in _STRIDES]


def has_a_row_for_each_anchor(rows: int, size_hw: Size) -> bool:
    return rows in cell_counts(size_hw) or rows / 3 in cell_counts(size_hw)


def of_levels(levels: tuple[int, ...], size_hw: Size) -> tuple[tuple[int, ...], int] | None:
    """The strides, and the anchors in a cell, that give each level this many rows."""
    for first, anchors in product((8, 4, 16), (1, 2, 3)):
        strides = tuple(first << level for level in range(len(levels)))
        if levels == tuple(anchors * math.prod(shape(size_hw, each)) for each in strides):
            return strides, anchors
    return None


def cells(size_hw: Size, strides: tuple[int, ...], anchors: int = 1) -> Array:
    """Column, row and stride for each row of the output."""
    each_cell = [
        (x, y, stride) for stride in strides for y, x in np.ndindex(shape(size_hw, stride))
    ]
    return np.array(each_cell, np.float32).repeat(anchors, axis=0)
