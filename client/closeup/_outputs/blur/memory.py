"""Keeps an object of a video hidden in the frames in which the detector misses it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from closeup import DetectedObject
from closeup._boxes import grown
from closeup._tracking.matching import Matcher
from closeup._tracking.records import Box
from closeup._tracking.tracklets import Tracklet
from closeup._types import Array

# A box that has not become a track is most often a mistake, so it is kept only briefly.
_TRACK_SECONDS, _NEW_BOX_SECONDS = 2, 0.25
# It has no speed yet, so it grows on each side by this many of its sizes in a second.
_NEW_BOX_GROWTH = 1
# A young track's speed may be a leap between two objects, and would sweep over the whole frame.
# So a speed holds for at most this many times as long as it was observed.
_SPEED_LASTS = 2


class _Sighting(NamedTuple):
    time: float
    box: Array
    velocity: Array


class BoxMemory:
    """Follows boxes with the tracker's matcher."""

    def __init__(self) -> None:
        self._matcher = Matcher(is_sure=lambda _: True)
        self._latest: dict[Tracklet, _Sighting] = {}

    def missed(self, time: float, boxes: Sequence[Box], pixels: Array) -> list[Box]:
        """Takes a frame's boxes. Returns the places of the earlier ones that it lacks."""
        nameless = partial(DetectedObject, label="", class_id=0, score=1, classifications={})
        self._matcher.update(time, [nameless(box=each) for each in boxes], pixels)
        for each in self._matcher.tracklets:
            if each.seen == time:
                self._latest[each] = _Sighting(time, each.detection.box, each.motion.velocity)
        self._latest = {
            tracklet: last
            for tracklet, last in self._latest.items()
            if time - last.time <= (_TRACK_SECONDS if tracklet.number else _NEW_BOX_SECONDS)
        }
        return [_reach(x, y, time - y.time) for x, y in self._latest.items() if y.time < time]


def _reach(tracklet: Tracklet, last: _Sighting, seconds: float) -> Box:
    """All the way from where an object was to where its speed has taken it."""
    moving = min(seconds, _SPEED_LASTS * (last.time - tracklet.start)) if tracklet.number else 0
    ahead = last.box + np.tile(last.velocity * moving, 2)
    way = np.concatenate([np.minimum(last.box, ahead)[:2], np.maximum(last.box, ahead)[2:]])
    growth = 0 if tracklet.number else _NEW_BOX_GROWTH * seconds
    x1, y1, x2, y2 = grown(way, np.array(growth)).tolist()
    return x1, y1, x2, y2
