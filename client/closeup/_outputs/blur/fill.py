"""Replaces boxes of a picture with colours from which nothing can be read back."""

import math
from collections.abc import Iterable

from PIL import Image

from closeup._masks import touched
from closeup._tracking.records import Box

# On each side, of the box's mean side. So a plate gets more of its height than of its width.
_MARGIN, _LEAST_MARGIN = 0.25, 2
# A Gaussian blur can be undone, and a fine mosaic guessed. Only four rounded averages stay.
_SQUARES, _COLOUR_STEP = (2, 2), 16


def hide(picture: Image.Image, boxes: Iterable[Box]) -> None:
    """Fills each box and a margin around it, in place."""
    for box in boxes:
        x1, y1, x2, y2 = with_margin(box, picture.size)
        if x1 < x2 and y1 < y2:
            averages = picture.crop((x1, y1, x2, y2)).resize(_SQUARES, Image.Resampling.BOX)
            rounded = averages.point(lambda x: min(round(x / _COLOUR_STEP) * _COLOUR_STEP, 255))
            picture.paste(rounded.resize((x2 - x1, y2 - y1), Image.Resampling.BILINEAR), (x1, y1))


def with_margin(box: Box, size_wh: tuple[int, int]) -> tuple[int, int, int, int]:
    """The whole pixels of a picture that are filled for a box."""
    x1, y1, x2, y2 = box
    margin = max(_MARGIN * math.sqrt((x2 - x1) * (y2 - y1)), _LEAST_MARGIN)
    x1, y1, x2, y2 = touched((x1 - margin, y1 - margin, x2 + margin, y2 + margin))
    return max(x1, 0), max(y1, 0), min(x2, size_wh[0]), min(y2, size_wh[1])
