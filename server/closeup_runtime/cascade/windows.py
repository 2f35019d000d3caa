"""A window says which part of the photo a network sees. Planning one touches no pixel."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from closeup_runtime.settings import Fitting, Size
from closeup_runtime.tensors import Array

# x1, y1, x2, y2. Here as everywhere, (0, 0) is the outer corner of the first pixel.
Box = tuple[float, float, float, float]
PixelBox = tuple[int, int, int, int]


class Window(NamedTuple):
    # 3x3, from x and y in the network's input to x and y in the photo.
    matrix: Sequence[Sequence[float]]
    # The photo shows in this much of the input, from this top and left on. The rest is padding.
    size_hw: Size
    corner: Size = (0, 0)


def onto(box: PixelBox, fitting: Fitting) -> Window:
    left, top, right, bottom = box
    height, width = bottom - top, right - left
    if fitting.fit == "center_crop":
        rows, columns = fitting.size_hw
        scale = min(height / rows, width / columns)
        x, y = left + (width - scale * columns) / 2, top + (height - scale * rows) / 2
        return Window(((scale, 0, x), (0, scale, y), (0, 0, 1)), fitting.size_hw)
    (rows, columns), corner = _placed((height, width), fitting)
    across, down = width / columns, height / rows
    matrix = ((across, 0, left - across * corner[1]), (0, down, top - down * corner[0]), (0, 0, 1))
    return Window(matrix, (rows, columns), corner)


def all_of(size_hw: Size) -> PixelBox:
    return 0, 0, size_hw[1], size_hw[0]


def onto_all(size_hw: Size, fitting: Fitting) -> Window:
    return onto(all_of(size_hw), fitting)


def placement(window: Window, fitting: Fitting) -> tuple[Size, Size, Size]:
    """For closeup_preprocess: the window's corner, its size, and the size of the whole input."""
    if not (step := fitting.size_step):
        return window.corner, window.size_hw, fitting.size_hw
    # Half a step of padding stays: with less, boxes at the photo's edge move.
    rows, columns = (
        min(-(-(side + step // 2) // step) * step, most)
        for side, most in zip(window.size_hw, fitting.size_hw, strict=True)
    )
    return window.corner, window.size_hw, (rows, columns)


def to_photo(points_xy: Array, window: Window) -> Array:
    """From the network's input. The last axis holds x and y."""
    matrix = np.array(window.matrix)
    mapped = points_xy @ matrix[:, :2].T + matrix[:, 2]
    points: Array = mapped[..., :2] / mapped[..., 2:]
    return points


def _placed(size_hw: Size, fitting: Fitting) -> tuple[Size, Size]:
    """The size and the corner of a picture inside the input."""
    if fitting.fit == "stretch":
        return fitting.size_hw, (0, 0)
    (height, width), (most_rows, most_columns) = size_hw, fitting.size_hw
    # Exact, so that sizes round as in training: one pixel off costs a detector a point of mAP.
    if fitting.fit == "centred":
        rows = round(Fraction(height * most_columns, width))
        columns = round(Fraction(width * most_rows, height))
    else:
        rows, columns = height * most_columns // width, width * most_rows // height
    rows, columns = min(max(rows, 1), most_rows), min(max(columns, 1), most_columns)
    if fitting.fit == "top_left":
        return (rows, columns), (0, 0)
    return (rows, columns), ((most_rows - rows) // 2, (most_columns - columns) // 2)
