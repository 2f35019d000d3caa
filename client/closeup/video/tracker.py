"""The tracker by itself, for detections that you already have."""

from collections.abc import Iterable

from closeup import DetectedObject, Track, TrackedFrame
from closeup._tracking.entry import require_extra
from closeup._tracking.lines import Line
from closeup._tracking.records import Lines
from closeup._tracking.zones import Zones, zone_list
from closeup._types import Array


class Tracker:
    """Follows objects from frame to frame as `Client.track` does, without a server.

    A detection under `min_score` keeps a track alive, but starts none. If the detections have
    classifications, a track's best views vote on them.
    """

    def __init__(self, lines: Lines = (), zones: Zones = (), *, min_score: float = 0.3) -> None:
        require_extra()
        from closeup._tracking.answers import GivenAnswers
        from closeup._tracking.tracker import SourceTracker, TrackerSettings

        settings = TrackerSettings(lines=list(map(Line.of, lines)), zones=zone_list(zones))
        self._tracker = SourceTracker(GivenAnswers(min_score), settings)

    def update(
        self, time: float, image: Array, objects: Iterable[DetectedObject]
    ) -> list[TrackedFrame | Track]:
        """Takes a BGR frame and its time in seconds. Returns the ended tracks, then the frame."""
        from closeup._sources.frames import Frame

        return self._tracker.step(Frame.of(time, image), sorted(objects, key=lambda x: -x.score))

    def finish(self) -> list[Track]:
        """Ends the open tracks, and returns them."""
        return list(self._tracker.finish())
