"""Follows the objects of one source from frame to frame."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from closeup._errors import CloseupError
from closeup._objects import DetectedObject
from closeup._sources.frames import Frame
from closeup._tracking.answers import AnswerQueue, Answers
from closeup._tracking.history import TrackHistory
from closeup._tracking.lines import Line
from closeup._tracking.matching import Matcher
from closeup._tracking.records import Track, TrackedFrame
from closeup._tracking.tracklets import Tracklet
from closeup._tracking.trajectory import Trajectory
from closeup._tracking.views import StoredView
from closeup._tracking.votes import read_differently
from closeup._tracking.zones import Zone, ZoneMonitor

_LEAVING_SECONDS = 0.5


@dataclass(frozen=True)
class TrackerSettings:
    source: str = "frames"
    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()
    duration: float | None = None
    answer_delay: float | None = 0  # As `AnswerQueue` takes it.
    # The seconds in which a view's vote loses half its weight, so that an answer can change.
    half_life: float = math.inf


class SourceTracker:
    """Turns one source's detections into tracks."""

    def __init__(self, answers: Answers, settings: TrackerSettings) -> None:
        self._answers, self._settings = answers, settings
        self._matcher = Matcher(answers.is_sure, self._is_another)
        self._queue = AnswerQueue(answers, settings.answer_delay)
        self._histories: dict[Tracklet, TrackHistory] = {}
        self._frame: Frame
        self._times: tuple[float, float] | None = None  # Of the first frame, and of the latest.

    @property
    def needs_detections(self) -> bool:
        """Whether the next frame must be searched even if it looks like the last."""
        return self._times is None or self._matcher.has_doubts

    def step(
        self, frame: Frame, objects: list[DetectedObject] | None
    ) -> list[TrackedFrame | Track]:
        """Returns the tracks that have ended, and then the frame.

        `objects` come best first. None says that the frame looks like the last.
        """
        settings, earlier = self._settings, self._times
        shapes: list[Line | Zone] = [*settings.lines, *settings.zones]
        for shape in shapes:
            shape.require_within(*frame.size_wh, settings.source)
        if earlier and not frame.time > earlier[1]:
            raise ValueError(f"times must rise, and {frame.time} follows {earlier[1]}")
        self._frame, self._times = frame, (earlier[0] if earlier else frame.time, frame.time)
        self._end_those_that_left()
        if objects is None:
            self._matcher.hold(frame.time)
        else:
            self._matcher.update(frame.time, objects, frame.pixels)
        seen = [each for each in self._matcher.tracklets if each.seen == frame.time]
        for tracklet in seen:
            if tracklet not in self._histories:
                trajectory = Trajectory(settings.lines, frame.size_wh, earlier)
                self._histories[tracklet] = TrackHistory(
                    frame.time, trajectory, ZoneMonitor(settings.zones), settings.half_life
                )
            self._histories[tracklet].see(tracklet.found, frame)
        self._classify(frame.time)
        tracked = TrackedFrame(
            source=settings.source,
            time=frame.time,
            image=frame,  # type: ignore[arg-type]
            objects=[self._histories[each].in_view(each) for each in seen if each.number],
            dropped=frame.dropped,
            duration=settings.duration,
        )
        return [*self._take_ended(), tracked]

    def finish(self, may_ask: bool = True) -> Iterator[Track]:
        """Ends every track. They come out even if their last views can't be classified."""
        self._matcher.end_all()
        self._times, failure = None, None
        try:
            if may_ask:
                self._classify(math.inf)
        except CloseupError as error:
            failure = error
        self._queue.clear()
        yield from self._take_ended()
        if failure:
            raise failure

    def _end_those_that_left(self) -> None:
        """Ends the tracks that left the frame, or the next to enter could be taken for one."""
        for tracklet, history in self._histories.items():
            missed_at = tracklet.missed_at
            if missed_at is not None and self._frame.time - missed_at > _LEAVING_SECONDS:
                tracklet.has_ended |= history.trajectory.exit(missed_at) is not None

    def _is_another(self, tracklet: Tracklet, found: DetectedObject) -> bool:
        """Whether their texts, such as two cars' plates, tell a detection from a lost track."""
        history, classify = self._histories[tracklet], self._answers.classify
        if not self._answers.reads_text(history.label):
            return False
        earlier = history.answer or classify(history.best_view, history.class_id).result()
        now = classify(StoredView.of(found, self._frame), history.class_id).result()
        return read_differently(earlier, now)

    def _classify(self, time: float) -> None:
        for tracklet, history in self._histories.items():
            if tracklet.number:
                self._queue.ask(history, time, tracklet.has_ended)
        self._queue.deliver(time)

    def _take_ended(self) -> list[Track]:
        """Takes out the tracks that have ended and have their last answers."""
        ended = {
            tracklet: self._histories.pop(tracklet)
            for tracklet, history in list(self._histories.items())
            if tracklet.has_ended and not self._queue.is_awaited(history)
        }
        return [y.ended(x, self._settings.source) for x, y in ended.items() if x.number]
