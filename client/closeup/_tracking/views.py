"""A track's best views, each with the pixels that its classifiers need."""

import math
from dataclasses import dataclass
from typing import Self

from closeup._objects import DetectedObject
from closeup._sources.frames import Frame
from closeup._tracking.records import Box, View
from closeup._types import Array

VOTERS = 3
# Frames closer than this show the same thing, so only one of them is kept.
_APART_SECONDS = 0.2
# A view that has been classified gives way only to a clearly better one.
_CLASSIFIED_BONUS = 1.25
# A box this near an edge, as a share of the frame, probably holds only a piece of its object.
_EDGE = 0.01
_CUT_OFF_WORTH = 0.1


def quality_of(found: DetectedObject, frame: Frame) -> float:
    """How good a view is: large, sure, and clear of the frame's edge."""
    (x1, y1, x2, y2), (width, height) = found.box, frame.size_wh
    is_clear = min(x1 / width, y1 / height, 1 - x2 / width, 1 - y2 / height) > _EDGE
    return (1 + math.sqrt((x2 - x1) * (y2 - y1))) * found.score * (is_clear or _CUT_OFF_WORTH)


@dataclass(eq=False)
class StoredView:
    """An object in one frame, with the pixels around it."""

    time: float
    found: DetectedObject
    rank: float  # The base 2 logarithm of its weight, which grows without end if views fade.
    pixels: Array  # The box, and as much around it as the widest `margin` takes.
    left: int
    top: int
    is_classified: bool = False

    @classmethod
    def of(cls, found: DetectedObject, frame: Frame, rank: float = 0) -> Self:
        left, top, right, bottom = _touched(found.box, margin=1)
        pixels = frame.pixels[top:bottom, left:right].copy()
        return cls(frame.time, found, rank, pixels, left, top)

    @property
    def box(self) -> Box:
        """The object's box within `pixels`."""
        x1, y1, x2, y2 = self.found.box
        return x1 - self.left, y1 - self.top, x2 - self.left, y2 - self.top

    def to_view(self) -> View:
        left, top, right, bottom = _touched(self.box, margin=0)
        image = self.pixels[top:bottom, left:right].copy()
        box, score = self.found.box, self.found.score
        return View(time=round(self.time, 3), box=box, score=score, image=image)


class BestViews:
    """A track's best few views. With a finite `half_life`, old ones give way to new ones."""

    def __init__(self, half_life: float) -> None:
        self.views: list[StoredView] = []  # Best first.
        self._half_life = half_life

    def offer(self, found: DetectedObject, frame: Frame, quality: float) -> None:
        rivals = [each for each in self.views if frame.time - each.time < _APART_SECONDS]
        if not rivals and len(self.views) == VOTERS:
            rivals = [min(self.views, key=_standing)]
        # In whole seconds, or every frame would outrank the last.
        rank = math.log2(max(quality, 1e-9)) + math.floor(frame.time) / self._half_life
        if any(_standing(each) >= rank for each in rivals):
            return
        kept = [each for each in self.views if each not in rivals]
        kept.append(StoredView.of(found, frame, rank))
        self.views = sorted(kept, key=lambda each: -each.rank)


def _standing(view: StoredView) -> float:
    return view.rank + math.log2(_CLASSIFIED_BONUS) * view.is_classified


def _touched(box: Box, margin: float) -> tuple[int, int, int, int]:
    """The pixels that a box and its margin touch. The far edges may lie past the frame."""
    x1, y1, x2, y2 = box
    across, down = margin * (x2 - x1), margin * (y2 - y1)
    left, top = max(math.floor(x1 - across), 0), max(math.floor(y1 - down), 0)
    return left, top, max(math.ceil(x2 + across), left + 1), max(math.ceil(y2 + down), top + 1)
