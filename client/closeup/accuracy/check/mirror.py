"""Measures how well a detector agrees with itself on photos and on their mirror images.

It needs no labels. A network that gets its pixels as in training finds the same objects in both.
One that doesn't finds fewer, or boxes at random. In 24 COCO photos, 176 of
YOLOX-Nano's 195 objects agree, and 166 of 187 with the other colour order. Its first weights give
174 of 198, and 78 of 713 with pixels of the wrong scale.
"""

import operator
from dataclasses import astuple, dataclass, replace

import numpy as np

from closeup.accuracy.check.plain_detector import PlainDetector, PlainObject, iou
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Size

_TWIN_IOU = 0.5
# Weaker boxes come and go however a network is fed.
LOWEST_SCORE = 0.3
# A wrongly fed network may give thousands.
_MOST_OBJECTS = 100
# Fewer objects may rightly lie in the middle, where a mirror leaves them.
_CROWD = 16


@dataclass(frozen=True)
class Agreement:
    """Counts the objects that a detector finds both in photos and in their mirror images."""

    found: int = 0  # In the photos and in their mirror images.
    twins: int = 0  # Those of them that the other side has too.
    possible: int = 0  # The most twins that there could be, given the side with fewer objects.
    confidence: float = 0  # By how much each pair's lower score is above LOWEST_SCORE, in all.

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(*map(operator.add, astuple(self), astuple(other)))

    @property
    def share(self) -> float:
        return self.twins / max(self.found, 1)

    @property
    def evidence(self) -> float:
        """How strongly it speaks for this preprocessing."""
        return self.confidence * self.share

    @property
    def is_convincing(self) -> bool:
        # Among many boxes at random, up to half have a twin by chance.
        return self.share >= 2 / 3

    def __str__(self) -> str:
        return f"{self.twins} of {self.found} objects agree"


def agreement(detector: PlainDetector, inputs: list[Array], photo_hw: Size) -> Agreement:
    """Matches the boxes in a photo's input with those in its mirror image's."""
    # A wrongly fed network's values may overflow.
    with np.errstate(all="ignore"):
        ours, theirs = (detector.detect(x, photo_hw, most=_MOST_OBJECTS) for x in inputs)
    # A blank or symmetric photo is its own mirror image, and proves nothing.
    if ours == theirs:
        return Agreement()
    scores = _twins(ours, [_mirrored(each, photo_hw[1]) for each in theirs])
    fewer = min(len(ours), len(theirs))
    # Where boxes carpet the photo, most have a twin even if the mirror is not undone.
    chance = min(len(_twins(ours, theirs)), len(scores)) if fewer >= _CROWD else 0
    return Agreement(
        found=len(ours) + len(theirs) - 2 * chance,
        twins=2 * (len(scores) - chance),
        possible=2 * (fewer - chance),
        confidence=sum(each - LOWEST_SCORE for each in scores[chance:]),
    )


def _twins(ours: list[PlainObject], theirs: list[PlainObject]) -> list[float]:
    """The lower score of each pair of boxes that lie in the same place."""
    free, scores = list(theirs), []
    # Classes are ignored, since a mirror turns a left arrow into a right one.
    for each in ours:
        twin = next((x for x in free if iou(x.box, each.box) >= _TWIN_IOU), None)
        # No score is above 1, unless the pixels are far too large.
        if twin and max(each.score, twin.score) < 1.02:
            free.remove(twin)
            scores.append(min(each.score, twin.score))
    return scores


def _mirrored(found: PlainObject, width: int) -> PlainObject:
    x1, y1, x2, y2 = found.box
    return replace(found, box=(width - x2, y1, width - x1, y2))
