"""Matches each frame's detections to tracks.

As in ByteTrack (Zhang et al., 2022), sure detections are matched first, by overlap times score, and
weak ones keep the remaining tracks alive. As in C-BIoU (Yang et al., 2023), boxes are grown before
they are compared. As in OC-SORT (Cao et al., 2023), a lost track is also sought where it was last
seen, and as in BoT-SORT (Aharon et al., 2022) its looks must agree.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from closeup._objects import DetectedObject
from closeup._tracking import affinity, duplicates
from closeup._tracking.tracklets import Detection, Tracklet
from closeup._types import Array

Row = TypeVar("Row")
Column = TypeVar("Column")

# ByteTrack's own least IoU in each pass.
_SURE_IOU, _WEAK_IOU, _NEW_IOU = 0.2, 0.5, 0.3
# SORT's number of frames in a row, after which a track is believed.
_CONFIRMING_FRAMES = 3
# How long a track may be out of sight: before another object could have taken its place, before
# its motion says little about where it is, and before it ends.
_BLINK_SECONDS, _COASTING_SECONDS, _LOST_SECONDS = 0.25, 1, 5
_STILL_SECONDS = 0.1
# In a still scene, a missed object is sought this often, so that a flicker doesn't end its track.
_SEEKING_SECONDS = 0.85


class Matcher:
    def __init__(
        self,
        is_sure: Callable[[DetectedObject], bool],
        is_another: Callable[[Tracklet, DetectedObject], bool] = lambda *_: False,
    ) -> None:
        """`is_another` says when what looks like a lost track's object is a different one."""
        self.tracklets: list[Tracklet] = []
        self._is_sure, self._is_another = is_sure, is_another
        self._numbers, self._time, self._searched = itertools.count(1), 0.0, 0.0

    @property
    def has_doubts(self) -> bool:
        """Whether a new track still needs frames, or a missed one is due to be sought again."""
        is_due = self._time - self._searched >= _SEEKING_SECONDS
        return any(
            (is_due and x.seen < self._time) if x.number else x.frames < _CONFIRMING_FRAMES
            for x in self.tracklets
        )

    def hold(self, time: float) -> None:
        """Goes on to a frame that looks like the last, so that every object is where it was."""
        before = self._advance(time)
        # For a moment, an object may have moved without changing the picture much.
        is_still = time - self._searched > _STILL_SECONDS
        for tracklet in self.tracklets:
            if tracklet.seen == before:
                tracklet.stay(time, is_still)
        self._end_the_missing()

    def update(self, time: float, objects: Sequence[DetectedObject], pixels: Array) -> None:
        """Matches one frame's objects, which come best first."""
        before, self._searched = self._advance(time), time
        detections = duplicates.merged(objects, pixels)
        sure = [each for each in detections if self._is_sure(each.found)]
        weak = [each for each in detections if not self._is_sure(each.found)]
        new = [each for each in self.tracklets if not each.number]
        confirmed = [each for each in self.tracklets if each.number]
        lost = [x for x in confirmed if x.seen < min(before, time - _BLINK_SECONDS)]
        present = [each for each in confirmed if each not in lost]

        sure = self._match_present(present, sure, pixels)
        if any(each.seen < time for each in present):
            weak = [each for each in weak if not duplicates.lies_within(each, present, time)]
            self._match(present, weak, _WEAK_IOU)
        sure = self._match(new, sure, _NEW_IOU)
        coasting = [each for each in lost if time - each.seen <= _COASTING_SECONDS]
        # What hides a lost object often has a piece that the detector takes for an object.
        pieces = [each for each in sure if duplicates.lies_within(each, present, time)]
        free = [each for each in sure if each not in pieces]
        sure = self._match(coasting, free, _SURE_IOU, were_lost=True) + pieces
        self._leap([each for each in new if each.frames == 1], sure)
        self._confirm([x for x in new if x.frames >= _CONFIRMING_FRAMES and x.seen == time], lost)
        self._end_the_missing()
        self.tracklets += [Tracklet(each, time) for each in sure]

    def _advance(self, time: float) -> float:
        """Moves every track on to a new frame, and returns the last one's time."""
        before, self._time = self._time, time
        self.tracklets = [each for each in self.tracklets if not each.has_ended]
        for tracklet in self.tracklets:
            tracklet.motion.advance(time - before)
        return before

    def _end_the_missing(self) -> None:
        for tracklet in self.tracklets:
            if (unseen := self._time - tracklet.seen) > 0:
                tracklet.miss(self._time)
                tracklet.has_ended |= not tracklet.number or unseen > _LOST_SECONDS
        self.tracklets = [each for each in self.tracklets if not each.has_ended]

    def end_all(self) -> None:
        for tracklet in self.tracklets:
            tracklet.has_ended = True
        self.tracklets = []

    def _match_present(
        self, tracklets: list[Tracklet], detections: list[Detection], pixels: Array
    ) -> list[Detection]:
        """As `_match`, but a track may take two detections that are pieces of its object."""
        if not tracklets or not detections:
            return detections
        gains = affinity.of_overlaps(tracklets, detections, _SURE_IOU)
        pairs = dict(_pairs(tracklets, detections, gains))
        left = [each for each in detections if each not in pairs.values()]
        for tracklet, detection in pairs.items():
            may_join = self._time - tracklet.seen_whole <= duplicates.PIECE_SECONDS
            if may_join and (joined := duplicates.rejoined(tracklet, detection, left, pixels)):
                detection, piece = joined
                left.remove(piece)
            tracklet.see(detection, self._time)
        return left

    def _match(
        self,
        tracklets: list[Tracklet],
        detections: list[Detection],
        least_iou: float,
        were_lost: bool = False,
    ) -> list[Detection]:
        """Matches detections to tracks by overlap, and returns those that are left."""
        tracklets = [each for each in tracklets if each.seen < self._time]
        if not tracklets or not detections:
            return detections
        gains, taken = affinity.of_overlaps(tracklets, detections, least_iou), []
        for tracklet, detection in _pairs(tracklets, detections, gains):
            if not were_lost or self._is_back(tracklet, detection):
                tracklet.see(detection, self._time)
                taken.append(detection)
        return [each for each in detections if each not in taken]

    def _leap(self, tracklets: list[Tracklet], detections: list[Detection]) -> None:
        """Gives a fast object its second frame, in which it may not overlap its first.

        That is a guess, which the third frame tests. So the detection starts its own track too.
        """
        tracklets = [each for each in tracklets if each.seen < self._time]
        gains = np.array([[affinity.of_a_leap(x, y) for y in detections] for x in tracklets])
        for tracklet, detection in _pairs(tracklets, detections, gains):
            tracklet.leap(detection, self._time)

    def _confirm(self, ripe: list[Tracklet], lost: list[Tracklet]) -> None:
        """Each takes up a lost track, or else gets a number."""
        confirmed = [each for each in self.tracklets if each.number]
        ripe = [each for each in ripe if not duplicates.shadows(each, confirmed)]
        lost = [each for each in lost if each.seen < self._time and not each.has_ended]
        gains = np.array([[affinity.of_a_return(x, y) for y in ripe] for x in lost])
        for old, new in _pairs(lost, ripe, gains):
            if self._is_back(old, new.detection):
                old.take_over(new)
        for tracklet in ripe:
            tracklet.number = 0 if tracklet.has_ended else next(self._numbers)

    def _is_back(self, tracklet: Tracklet, detection: Detection) -> bool:
        if not affinity.look_alike(tracklet, detection):
            return False
        tracklet.has_ended = self._is_another(tracklet, detection.found)
        return not tracklet.has_ended


def _pairs(
    rows: Sequence[Row], columns: Sequence[Column], gains: Array
) -> Iterator[tuple[Row, Column]]:
    """The pairs with the greatest total gain. A gain of 0 is no pair."""
    if gains.size:
        for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if gains[row, column]:
                yield rows[row], columns[column]
