"""Overlapping squares of a photo, in which a detector finds objects too small for the whole."""

import math

from closeup_runtime.cascade.windows import PixelBox
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.settings import Limits, Size

# The least that neighbours share. An object up to this size lies whole in some tile.
_OVERLAP = 0.2


def of(photo_hw: Size, side: int) -> list[PixelBox]:
    """None for a photo that would be its own only tile."""
    if max(photo_hw) <= side:
        return []
    rows, columns = (_spans(length, side) for length in photo_hw)
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def check(photo_hw: Size, side: int, limits: Limits) -> None:
    """Tiles are crops to the limits."""
    count = math.prod(_count(length, side) for length in photo_hw)
    megapixels = count * math.prod(min(length, side) for length in photo_hw) / 1e6
    needs = f"the photo needs {count:,} tiles of {side} pixels"
    if count > limits.crops:
        raise RequestError("too_many_crops", f"{needs}, and a request may have {limits.crops}")
    if count > 1 and megapixels > limits.crop_megapixels:
        cause = (
            f"{needs}, {megapixels:,.1f} megapixels, and the limit is {limits.crop_megapixels:g}"
        )
        raise RequestError("crops_too_large", cause)


def _count(length: int, side: int) -> int:
    return 1 + max(math.ceil((length - side) / int(side * (1 - _OVERLAP))), 0)


def _spans(length: int, side: int) -> list[Size]:
    """Evenly spread, from edge to edge."""
    count, room = _count(length, side), max(length - side, 0)
    starts = (room * number // max(count - 1, 1) for number in range(count))
    return [(start, min(start + side, length)) for start in starts]
