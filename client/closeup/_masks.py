"""An object's mask, as a result holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from closeup._types import Array

# A character holds five bits of a number, and a sixth that says that more follow.
_BITS, _MORE, _SIGN, _FIRST_CHARACTER = 5, 32, 16, 48


@dataclass(frozen=True, kw_only=True)
class Mask:
    """Which pixels of the photo belong to an object, in COCO's compressed run-length encoding."""

    size: tuple[int, int]
    """The photo's height and width."""
    counts: str = field(repr=False)

    @property
    def area(self) -> int:
        """The number of the object's pixels."""
        return int(self.run_lengths()[1::2].sum())

    def to_array(self, box: Sequence[float] | None = None) -> Array:
        """Booleans for the whole photo, or only for its pixels that x1, y1, x2, y2 touches."""
        import numpy as np

        left, top, right, bottom = touched(box if box is not None else (0, 0, *self.size[::-1]))
        left, right = np.clip((left, max(left, right)), 0, self.size[1]).tolist()
        top, bottom = np.clip((top, max(top, bottom)), 0, self.size[0]).tolist()
        width, height = right - left, bottom - top
        # Each run's end moves to its place among the box's pixels, so no others are ever made.
        columns, rows = np.divmod(self.run_lengths().cumsum(), self.size[0])
        ends = ((columns - left) * height + (rows - top).clip(0, height)).clip(0, width * height)
        pixels = (np.arange(len(ends)) % 2 == 1).repeat(np.diff(ends, prepend=0))
        return np.ascontiguousarray(pixels.reshape(width, height).T)

    def to_dict(self) -> dict[str, Any]:
        """The form that pycocotools reads."""
        return {"size": list(self.size), "counts": self.counts}

    def run_lengths(self) -> Array:
        """Of background and object in turn, down each column from the left: COCO's plain form."""
        import numpy as np

        codes = np.frombuffer(self.counts.encode(), np.uint8).astype(np.int64) - _FIRST_CHARACTER
        (lasts,) = (codes & _MORE == 0).nonzero()
        counts = np.diff(lasts, prepend=-1)
        if len(lasts) and lasts[-1] == len(codes) - 1:
            firsts = lasts + 1 - counts
            shifts = _BITS * (np.arange(len(codes)) - firsts.repeat(counts))
            lengths: Array = np.add.reduceat((codes & (_MORE - 1)) << shifts, firsts)
            lengths -= (codes[lasts] & _SIGN > 0).astype(np.int64) << _BITS * counts
            # From the fourth on, each is stored as its difference from the one before the last.
            lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
            if lengths.min() >= 0 and lengths.sum() == math.prod(self.size):
                return lengths
        raise ValueError(f"The counts of this mask don't add up to its size, {self.size}.")


def touched(box: Sequence[float]) -> tuple[int, int, int, int]:
    """The edges of the whole pixels that a box touches."""
    x1, y1, x2, y2 = box
    return math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)
