"""An object's mask, and its form in a result: COCO's compressed run-length encoding."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from closeup_runtime.contract.errors import RequestError
from closeup_runtime.settings import Size
from closeup_runtime.tensors import Array

# Each column of a mask takes a few characters, so this bounds a result. It is JPEG's limit too.
_WIDEST_PHOTO = 65_535
# Higher than any photo.
_COLUMN = 1 << 32
# A character holds five bits of a number, and a sixth that says that more follow.
_BITS, _MORE, _FIRST_CHARACTER = 5, 32, 48


def pixel_ids(columns: Array, rows: Array) -> Array:
    """A number for each pixel. They rise down a column, and then from left to right."""
    ids: Array = columns.astype(np.int64) * _COLUMN + rows.astype(np.int64)
    return ids


class Mask:
    """Runs of pixels down the photo's columns. They are traced only once they are needed."""

    def __init__(self, trace: Callable[[], Array]) -> None:
        """`trace` gives the `pixel_ids` at which the runs start and stop, in rising order."""
        self._trace = trace

    @cached_property
    def _ends(self) -> Array:
        return self._trace()

    @property
    def is_empty(self) -> bool:
        return not len(self._ends)

    def covers(self, columns: Array, rows: Array) -> Array:
        """For each of these rows, and each of these columns, whether the pixel is the object's."""
        passed = self._ends.searchsorted(pixel_ids(columns[:, np.newaxis], rows), "right")
        is_covered: Array = (passed & 1).astype(bool).T
        return is_covered

    def encoded(self, photo_hw: Size) -> dict[str, object]:
        height, width = photo_hw
        columns, rows = np.divmod(self._ends, _COLUMN)
        # A run that reaches the bottom may go on at the top of the next column.
        ends = without_pairs(columns * height + rows)
        lengths = np.diff(ends[ends < height * width], prepend=0, append=height * width)
        return {"size": [height, width], "counts": _compressed(lengths)}


def without_pairs(ends: Array) -> Array:
    """Of sorted ends of runs. Two at one place cancel out."""
    if not (ends[1:] == ends[:-1]).any():
        return ends
    places, counts = np.unique(ends, return_counts=True)
    odd: Array = places[counts % 2 == 1]
    return odd


def check_size(photo_hw: Size) -> None:
    if max(photo_hw) > _WIDEST_PHOTO:
        cause = f"a photo with masks may have {_WIDEST_PHOTO:,} pixels on a side; pass masks=false"
        raise RequestError("image_too_large", cause)


def _compressed(lengths: Array) -> str:
    """From the fourth on, each length counts from the one before the last. Low bits come first."""
    values = np.concatenate([lengths[:3], lengths[3:] - lengths[1:-2]])
    # With a bit for the sign.
    counts = np.frexp(np.where(values < 0, ~values, values))[1] // _BITS + 1
    stops = counts.cumsum()
    places = np.arange(stops[-1]) - (stops - counts).repeat(counts)
    codes = (values.repeat(counts) >> _BITS * places) & (_MORE - 1) | _MORE
    codes[stops - 1] -= _MORE
    return str((codes + _FIRST_CHARACTER).astype(np.uint8).tobytes().decode())
