"""A segmentation model's prototypes and an object's weights in; its mask in the photo out.

The mask is what Ultralytics calls a retina mask: the weighted sum of the prototypes, enlarged
bilinearly to the photo's size, above 0 and inside the box. But no enlarged picture is made.
Between two rows of the prototypes the sum is a straight line, so each run ends where that is 0.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from closeup_runtime.contract.masks import Mask, pixel_ids, without_pairs
from closeup_runtime.settings import Size
from closeup_runtime.tensors import Array

# Of the photo, at a time. Their values then stay in the cache.
_COLUMNS = 1024


class _Axis(NamedTuple):
    """Across or down one box."""

    pixels: range  # The photo's, with their centres in the box.
    cells: slice  # The prototypes' pixels that those lie between.
    origin: float  # The centre of the first of these cells, counted in the photo's pixels.
    step: float


def mask(
    prototypes: Array, weights: Array, box_xyxy: list[float], window: Array, input_hw: Size
) -> Mask:
    """`prototypes` are [height, width, weights]. `window` only scales and moves."""
    across, down = (
        _axis(box_xyxy[n::2], window[n, 2], window[n, n] * input_hw[1 - n], prototypes.shape[1 - n])
        for n in (0, 1)
    )
    # Only the box's own values are kept, so that the prototypes can go.
    with np.errstate(all="ignore"):
        logits = prototypes[down.cells, across.cells] @ weights
    return Mask(partial(_traced, logits, across, down))


def _axis(edges: list[float], start: float, length: float, cells: int) -> _Axis:
    """The prototypes' `cells` cover so much of the photo."""
    pixels, step = range(*(math.ceil(each - 0.5) for each in edges)), length / cells
    origin = start + step / 2 - 0.5
    first = min(max(math.floor((pixels.start - origin) / step), 0), cells - 1)
    last = min(max(math.ceil((pixels.stop - 1 - origin) / step), first), cells - 1)
    return _Axis(pixels, slice(first, last + 1), origin + first * step, step)


def _traced(logits: Array, across: _Axis, down: _Axis) -> Array:
    by_column = np.ascontiguousarray(np.nan_to_num(logits.T, nan=-1, posinf=1e9, neginf=-1e9))
    slopes = np.diff(by_column, axis=0, append=by_column[-1:])
    ends = [np.empty(0, np.int64)]
    for first in across.pixels[::_COLUMNS]:
        columns = np.arange(first, min(first + _COLUMNS, across.pixels.stop))
        shares, cells = np.modf(((columns - across.origin) / across.step).clip(0, len(slopes) - 1))
        left = cells.astype(int)
        values = by_column[left] + slopes[left] * shares.astype(np.float32)[:, np.newaxis]
        places, rows = _crossings(values, down)
        ends.append(pixel_ids(columns[places], rows))
    return without_pairs(np.concatenate(ends))


def _crossings(values: Array, down: _Axis) -> tuple[Array, Array]:
    """For [columns, cells]: each change of sign, as its column and the photo's first row after."""
    count = values.shape[1]
    is_inside = np.zeros((len(values), count + 2), bool)
    is_inside[:, 1:-1] = values > 0
    places, below = np.divmod(np.flatnonzero(is_inside[:, 1:] != is_inside[:, :-1]), count + 1)
    # Beyond the first and the last cell, the values stay as they are up to the box's edge.
    cells = np.where(below == 0, -np.inf, np.inf)
    (inner,) = ((below > 0) & (below < count)).nonzero()
    before, after = (values[places[inner], below[inner] - n].astype(float) for n in (1, 0))
    cells[inner] = below[inner] - 1 + before / (before - after)
    return places, np.ceil(down.origin + cells * down.step).clip(
        down.pixels.start, down.pixels.stop
    )
