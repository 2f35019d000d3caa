"""The way of one track, including the stretches beyond the frame's edge, and what it crosses."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from closeup._boxes import centres, cut_sides, sizes
from closeup._tracking.lines import Line, LineMonitor
from closeup._tracking.records import Box, Crossing
from closeup._types import Array

# An object has a heading once it has moved this share of its size. Jitter is less.
_STRIDE = 0.25
# A detector loses an object a moment before it leaves, and finds one a moment after it enters.
_UNSEEN_SECONDS = 0.5
# What would take longer to get out of the frame may as well have stopped at its edge.
_LONGEST_GUESS_SECONDS = 4

TimedBox = tuple[float, Array]


class Trajectory:
    """The centre of a box never reaches the frame's edge, since the box is cut off there.

    So a cut box gets back the size that it had, and a track that begins or ends at the edge is
    continued in a straight line until it is outside.
    """

    def __init__(
        self,
        lines: Sequence[Line],
        size_wh: tuple[int, int],
        empty_times: tuple[float, float] | None,
    ) -> None:
        """`empty_times` are those of the first and the latest frame before the track, if any."""
        self._lines, self._size_wh, self._empty_times = lines, np.array(size_wh), empty_times
        self._monitors = self._new_monitors()
        self._size = np.zeros(2)
        self._strides: deque[TimedBox] = deque(maxlen=2)
        self._seen: Box | None = None
        self._first: TimedBox
        self._latest: TimedBox
        self.crossings: list[Crossing] = []

    @property
    def whole_box(self) -> Box:
        """The latest box, with what the frame's edge cuts off."""
        return _as_box(self._latest[1])

    def see(self, time: float, box: Box) -> None:
        if box == self._seen:
            # In a still scene this is nearly all that a frame costs.
            self._latest = time, self._latest[1]
            self._add([each.see(time, self.whole_box) for each in self._monitors])
            return
        self._seen, seen = box, np.array(box, float)
        whole = _restored(seen, self._size, self._size_wh)
        self._latest, self._size = (time, whole), whole[2:] - whole[:2]
        self._add([each.see(time, self.whole_box) for each in self._monitors])
        if not self._strides:
            self._first = self._latest
        if not self._strides or _has_moved(self._strides[-1][1], whole):
            self._strides.append(self._latest)
        if self._empty_times and not cut_sides(seen, self._size_wh).any():
            self._enter()

    def exit(self, missed_at: float) -> TimedBox | None:
        """When and where it is outside, if its heading takes it there when it is first missed."""
        if len(self._strides) < 2:
            return None
        unseen = max(missed_at - self._latest[0], _UNSEEN_SECONDS)
        return self._outside(self._latest, self._strides[0], unseen)

    def end(self, missed_at: float | None) -> None:
        """Adds the last crossings. `missed_at` is None if the object was in the last frame."""
        self._enter()
        if missed_at is not None and (outside := self.exit(missed_at)):
            self._add([each.see(outside[0], _as_box(outside[1])) for each in self._monitors])
        self._add([each.end() for each in self._monitors])

    def _enter(self) -> None:
        """Adds what it crossed before its first sighting, now that its size is known."""
        if not self._empty_times or len(self._strides) < 2:
            return
        (earliest, latest), self._empty_times = self._empty_times, None
        time, box = self._first
        whole = _restored(box, self._size, self._size_wh)
        unseen = min(max(time - latest, _UNSEEN_SECONDS), time - earliest)
        since, outside = self._outside((time, whole), self._latest, -unseen) or (time, whole)
        way = [(max(since, earliest), outside), (time, box)]
        for monitor in self._new_monitors():
            self._add([monitor.see(when, _as_box(where)) for when, where in way])
            self._add([monitor.end(came_from_outside=True)])

    def _new_monitors(self) -> list[LineMonitor]:
        width, height = self._size_wh.tolist()
        return [LineMonitor(index, line, (width, height)) for index, line in enumerate(self._lines)]

    def _outside(self, start: TimedBox, other: TimedBox, unseen: float) -> TimedBox | None:
        """The way from `other` to `start`, continued out of the frame.

        None unless it reaches the edge within `unseen` seconds, which are negative for the past.
        """
        (time, box), (other_time, other_box) = start, other
        heading = centres(box) - centres(other_box)
        seconds = time - other_time
        soon = box + np.tile(heading, 2) * unseen / seconds
        # Along an edge, a box is cut without leaving.
        outward = np.concatenate([-heading, heading]) / np.tile(sizes(box), 2)
        leaves = cut_sides(soon, self._size_wh) & (outward > outward.max() / 3)
        if not leaves.any():
            return None
        distances = np.concatenate([box[2:], self._size_wh - box[:2]])
        needed = distances[leaves] / np.abs(np.tile(heading, 2))[leaves]
        # Through a corner, it goes on until it is past both edges.
        steps = needed[needed * abs(seconds) <= _LONGEST_GUESS_SECONDS].max(initial=0)
        if not steps:
            return None
        return time + steps * seconds, box + steps * np.tile(heading, 2)

    def _add(self, crossings: list[Crossing | None]) -> None:
        if any(crossings):
            self.crossings = sorted(
                [*self.crossings, *filter(None, crossings)], key=lambda x: x.time
            )


def _restored(box: Array, size: Array, size_wh: Array) -> Array:
    """The box, grown to `size` across any edge of the frame that cuts it."""
    low, high = cut_sides(box, size_wh, size).reshape(2, 2)
    missing = np.maximum(size - (box[2:] - box[:2]), 0) * (low != high)
    whole: Array = box + np.concatenate([-missing * low, missing * high])
    return whole


def _has_moved(before: Array, now: Array) -> bool:
    return bool((np.abs(centres(now) - centres(before)) > _STRIDE * sizes(now)).any())


def _as_box(box: Array) -> Box:
    x1, y1, x2, y2 = box.tolist()
    return x1, y1, x2, y2
