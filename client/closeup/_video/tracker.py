"""ByteTrack: sure detections are matched to tracks first, then weak ones to the tracks left over.

Zhang et al., "ByteTrack: Multi-Object Tracking by Associating Every Detection Box", 2022.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from closeup._objects import DetectedObject
from closeup._types import Array
from closeup._video.motion import Motion

# ByteTrack's own: the least IoU in each pass, and how long a track may be out of sight.
_SURE_IOU, _WEAK_IOU, _NEW_IOU = 0.2, 0.5, 0.3
_LOST_SECONDS = 1
# SORT's number of frames in a row, after which a track is believed.
_CONFIRMING_FRAMES = 3
# Boxes this alike are one object under two labels.
_SAME_OBJECT_IOU = 0.7
# Another label makes a match less likely, but labels flicker.
_OTHER_LABEL = 0.8
_MOST_DOUBT = 0.5


@dataclass(eq=False)
class Trail:
    motion: Motion
    found: DetectedObject  # When it was last seen.
    seen: float
    frames: int = 1
    number: int = 0  # Until it is confirmed.
    has_ended: bool = False


class Tracker:
    def __init__(self, is_sure: Callable[[DetectedObject], bool]) -> None:
        self.trails: list[Trail] = []
        self._is_sure, self._numbers, self._time = is_sure, itertools.count(1), 0.0

    def update(self, time: float, objects: Sequence[DetectedObject]) -> None:
        """`objects` come best first."""
        before, self._time = self._time, time
        for trail in self.trails:
            trail.motion.advance(time - before)
        objects = _distinct(objects)
        sure = [each for each in objects if self._is_sure(each)]
        weak = [each for each in objects if not self._is_sure(each)]
        confirmed = [each for each in self.trails if each.number]
        sure = self._match(confirmed, sure, _SURE_IOU)
        self._match([each for each in confirmed if each.seen == before], weak, _WEAK_IOU)
        sure = self._match([each for each in self.trails if not each.number], sure, _NEW_IOU)

        for trail in self.trails:
            if trail.seen < time:
                trail.motion.keep_size()
                trail.has_ended = not trail.number or time - trail.seen > _LOST_SECONDS
            elif not trail.number and trail.frames >= _CONFIRMING_FRAMES:
                trail.number = next(self._numbers)
        self.trails = [each for each in self.trails if not each.has_ended]
        self.trails += [Trail(Motion(np.array(each.box)), each, time) for each in sure]

    def end_all(self) -> None:
        for trail in self.trails:
            trail.has_ended = True
        self.trails = []

    def _match(
        self, trails: list[Trail], objects: list[DetectedObject], least_iou: float
    ) -> list[DetectedObject]:
        """Returns the objects that are left."""
        if not trails or not objects:
            return objects
        boxes = np.array([each.box for each in objects])
        expected = np.array([each.motion.box for each in trails])[:, np.newaxis]
        # Both boxes grow with the doubt, so that they still meet when frames lie far apart.
        doubts = np.minimum([[[each.motion.doubt]] for each in trails], _MOST_DOUBT)
        overlaps = iou(_grown(expected, doubts), _grown(boxes, doubts))
        labels = [[each.found.class_id] for each in trails], [each.class_id for each in objects]
        gains = np.where(np.equal(*labels), 1, _OTHER_LABEL) * overlaps * (overlaps >= least_iou)
        taken = set()
        for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if gains[row, column]:
                trail = trails[row]
                trail.motion.correct(boxes[column])
                trail.found, trail.seen = objects[column], self._time
                trail.frames += 1
                taken.add(column)
        return [each for column, each in enumerate(objects) if column not in taken]


def iou(a: Array, b: Array) -> Array:
    """Of boxes along the last axis. The other axes broadcast."""
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    areas = (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1)
    ratios: Array = shared / np.maximum(areas - shared, 1e-9)
    return ratios


def _grown(boxes: Array, shares: Array) -> Array:
    extra = (boxes[..., 2:] - boxes[..., :2]) * shares
    return np.concatenate([boxes[..., :2] - extra, boxes[..., 2:] + extra], axis=-1)


def _distinct(objects: Sequence[DetectedObject]) -> Sequence[DetectedObject]:
    if len(objects) < 2:
        return objects
    boxes = np.array([each.box for each in objects])
    repeats = np.tril(iou(boxes[:, np.newaxis], boxes) > _SAME_OBJECT_IOU, -1).any(axis=1)
    return list(itertools.compress(objects, ~repeats))
