"""What the tracker keeps of each detection and of each track."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from closeup._boxes import centres, sizes
from closeup._objects import DetectedObject
from closeup._tracking.motion import KalmanFilter
from closeup._types import Array

# A track's looks and size follow its object this slowly, so one bad box changes little.
_MEMORY_SECONDS = 0.5
# A box is full if it has this share of its largest area, which fades as its object may recede.
_FULL, _AREA_HALF_LIFE_SECONDS = 0.9, 3


@dataclass(eq=False)
class Detection:
    found: DetectedObject
    box: Array
    colours: Array
    class_ids: set[int]
    """Its own, and those of the detector's other boxes around the same object."""
    is_joined: bool = False
    """Whether it was put together from two boxes."""


@dataclass(frozen=True)
class Sighting:
    time: float
    centre: Array
    size: Array
    velocity: Array


class Tracklet:
    """One track's latest detection, motion and looks."""

    def __init__(self, detection: Detection, time: float) -> None:
        self.detection, self.seen, self.frames = detection, time, 1
        self.first_box, self.start = detection.box, time
        self.seen_whole = time
        self.motion = KalmanFilter(detection.box)
        self.colours, self.size = detection.colours, sizes(detection.box)
        self.full_view = self.last_view
        """The latest before its box began to shrink, as it does when something comes to hide it."""
        self._largest_area = float(self.size.prod())
        self.class_counts = Counter(detection.class_ids)
        self.number = 0  # Until it is confirmed.
        self.missed_at: float | None = None  # The first frame without it since it was seen.
        self.has_ended = False

    @property
    def found(self) -> DetectedObject:
        return self.detection.found

    @property
    def last_view(self) -> Sighting:
        return Sighting(self.seen, centres(self.detection.box), self.size, self.motion.velocity)

    def see(self, detection: Detection, time: float) -> None:
        self.motion.correct(detection.box)
        self._note(detection, time)

    def leap(self, detection: Detection, time: float) -> None:
        """As `see`, with the speed that its two boxes give."""
        step = np.tile(centres(detection.box) - centres(self.detection.box), 2)
        self.motion = KalmanFilter(detection.box, step / (time - self.seen))
        self._note(detection, time)

    def stay(self, time: float, is_still: bool) -> None:
        """Counts a frame that looks like its last. Only a still one says that it has stopped."""
        if is_still:
            self.motion.correct(self.detection.box)
        self.seen, self.frames = time, self.frames + 1
        self.seen_whole = self.seen_whole if self.detection.is_joined else time

    def miss(self, time: float) -> None:
        self.motion.keep_size()
        self.missed_at = self.missed_at or time

    def take_over(self, other: "Tracklet") -> None:
        """Goes on as a new track that has turned out to be the same object."""
        self.motion, self.frames = other.motion, self.frames + other.frames - 1
        self._note(other.detection, other.seen)
        other.has_ended = True

    def _note(self, detection: Detection, time: float) -> None:
        share = max(min((time - self.seen) / _MEMORY_SECONDS, 0.5), 1 / (self.frames + 1))
        self.colours = self.colours + share * (detection.colours - self.colours)
        self.size = self.size + share * (sizes(detection.box) - self.size)
        self.class_counts.update(detection.class_ids)
        area = float(sizes(detection.box).prod())
        faded = self._largest_area / 2 ** ((time - self.seen) / _AREA_HALF_LIFE_SECONDS)
        self._largest_area = max(area, faded)
        self.detection, self.seen, self.missed_at = detection, time, None
        self.seen_whole = self.seen_whole if detection.is_joined else time
        self.frames += 1
        if area >= _FULL * self._largest_area:
            self.full_view = self.last_view
