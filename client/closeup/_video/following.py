"""Follows the objects of one source from frame to frame."""

from collections.abc import Iterator, Sequence

from closeup._errors import CloseupError
from closeup._objects import DetectedObject
from closeup._video.asking import Asking, result_of
from closeup._video.frames import Frame
from closeup._video.lines import Line
from closeup._video.records import Track, TrackedObject
from closeup._video.story import Story
from closeup._video.tracker import Tracker, Trail

# A crowd that ends all at once would overflow the server's queue.
_VIEWS_IN_FLIGHT = 8


class Following:
    def __init__(self, source: str, asking: Asking, lines: Sequence[Line]) -> None:
        self._source, self._asking, self._lines = source, asking, lines
        self._tracker = Tracker(asking.is_sure)
        self._stories: dict[Trail, Story] = {}
        self._time = 0.0

    def step(self, frame: Frame, objects: list[DetectedObject]) -> list[TrackedObject]:
        self._time = frame.time
        self._tracker.update(frame.time, objects)
        seen = [each for each in self._tracker.trails if each.seen == frame.time]
        for trail in seen:
            if trail not in self._stories:
                self._stories[trail] = Story(frame.time, self._lines, self._asking.cascade)
            self._stories[trail].see(trail.found, frame)
        self._classify()
        return [self._stories[each].in_view(each) for each in seen if each.number]

    def finish(self, may_ask: bool = True) -> Iterator[Track]:
        """Ends every track. They come out even if their last views can't be classified."""
        self._tracker.end_all()
        try:
            if may_ask:
                self._classify()
        except CloseupError:
            yield from self.take_ended()
            raise
        yield from self.take_ended()

    def _classify(self) -> None:
        """It waits for the answers, so that a file gives the same frames on every run."""
        wanted = []
        for trail, story in self._stories.items():
            if trail.number:
                story.route(self._asking.stages_for(story.label))
                wanted += [(story, x) for x in story.to_classify(self._time, trail.has_ended)]
        for first in range(0, len(wanted), _VIEWS_IN_FLIGHT):
            group = wanted[first : first + _VIEWS_IN_FLIGHT]
            sent = [self._asking.classify(shot, story.class_id) for story, shot in group]
            for (story, shot), each in zip(group, sent, strict=True):
                story.hear(shot, self._asking.answer_in(result_of(each), shot))

    def take_ended(self) -> list[Track]:
        ended = [(x, self._stories.pop(x)) for x in list(self._stories) if x.has_ended]
        return [story.ended(trail, self._source) for trail, story in ended if trail.number]
