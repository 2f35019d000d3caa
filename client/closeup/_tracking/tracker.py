"""Follows the objects of one source from frame to frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from closeup._errors import CloseupError
from closeup._objects import DetectedObject
from closeup._sources.frames import Frame
from closeup._tracking.history import TrackHistory
from closeup._tracking.lines import Line
from closeup._tracking.matching import Matcher
from closeup._tracking.records import Track, TrackedFrame
from closeup._tracking.tracklets import Tracklet
from closeup._tracking.trajectory import Trajectory
from closeup._tracking.views import StoredView
from closeup._tracking.votes import read_differently

# A crowd that ends all at once would overflow the server's queue.
_VIEWS_IN_FLIGHT = 8
_LEAVING_SECONDS = 0.5


class Answers(Protocol):
    """What a tracker needs to know of its detections."""

    def is_sure(self, found: DetectedObject) -> bool: ...
    def stages_for(self, label: str) -> frozenset[str]: ...
    def reads_text(self, label: str) -> bool: ...
    def classify(self, view: StoredView, class_id: int) -> Callable[[], DetectedObject]: ...


@dataclass(frozen=True)
class GivenAnswers:
    """Takes the answers that the detections came with."""

    min_score: float

    def is_sure(self, found: DetectedObject) -> bool:
        return found.score >= self.min_score

    def stages_for(self, label: str) -> frozenset[str]:
        return frozenset(["given"])

    def reads_text(self, label: str) -> bool:
        return True

    def classify(self, view: StoredView, class_id: int) -> Callable[[], DetectedObject]:
        return lambda: view.found


class SourceTracker:
    """Turns one source's detections into tracks."""

    def __init__(
        self, source: str, answers: Answers, lines: Sequence[Line], duration: float | None = None
    ) -> None:
        self._source, self._answers, self._lines, self._duration = source, answers, lines, duration
        self._matcher = Matcher(answers.is_sure, self._is_another)
        self._histories: dict[Tracklet, TrackHistory] = {}
        self._frame: Frame
        self._times: tuple[float, float] | None = None  # Of the first frame, and of the latest.

    def step(self, frame: Frame, objects: list[DetectedObject]) -> list[TrackedFrame | Track]:
        """Returns the tracks that have ended, and then the frame. `objects` come best first."""
        height, width = frame.pixels.shape[:2]
        for line in self._lines:
            line.require_within(width, height, self._source)
        if self._times and not frame.time > self._times[1]:
            raise ValueError(f"times must rise, and {frame.time} follows {self._times[1]}")
        self._frame, earlier = frame, self._times
        self._times = earlier[0] if earlier else frame.time, frame.time
        self._end_those_that_left()
        self._matcher.update(frame.time, objects, frame.pixels)
        seen = [each for each in self._matcher.tracklets if each.seen == frame.time]
        for tracklet in seen:
            if tracklet not in self._histories:
                trajectory = Trajectory(self._lines, (width, height), earlier)
                self._histories[tracklet] = TrackHistory(frame.time, trajectory)
            self._histories[tracklet].see(tracklet.found, frame)
        self._classify()
        tracked = TrackedFrame(
            source=self._source,
            time=frame.time,
            image=frame.pixels,
            objects=[self._histories[each].in_view(each) for each in seen if each.number],
            dropped=frame.dropped,
            duration=self._duration,
        )
        return [*self._take_ended(), tracked]

    def finish(self, may_ask: bool = True) -> Iterator[Track]:
        """Ends every track. They come out even if their last views can't be classified."""
        self._matcher.end_all()
        self._times = None
        try:
            if may_ask:
                self._classify()
        except CloseupError:
            yield from self._take_ended()
            raise
        yield from self._take_ended()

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
        earlier = history.answer or classify(history.best_view, history.class_id)()
        now = classify(StoredView.of(found, self._frame), history.class_id)()
        return read_differently(earlier, now)

    def _classify(self) -> None:
        """Classifies the views that are due. It waits, so a file gives the same on every run."""
        wanted = []
        for tracklet, history in self._histories.items():
            if tracklet.number:
                history.route(self._answers.stages_for(history.label))
                due = history.to_classify(self._frame.time, tracklet.has_ended)
                wanted += [(history, view) for view in due]
        for first in range(0, len(wanted), _VIEWS_IN_FLIGHT):
            group = wanted[first : first + _VIEWS_IN_FLIGHT]
            sent = [self._answers.classify(view, history.class_id) for history, view in group]
            for (history, view), answer in zip(group, sent, strict=True):
                history.add_answer(view, answer())

    def _take_ended(self) -> list[Track]:
        ended = [(x, self._histories.pop(x)) for x in list(self._histories) if x.has_ended]
        return [history.ended(each, self._source) for each, history in ended if each.number]
