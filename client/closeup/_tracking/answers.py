"""Classifies tracks' views while the tracker goes on."""

import math
from collections import deque
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from closeup._objects import DetectedObject
from closeup._tracking.history import TrackHistory
from closeup._tracking.views import StoredView

# A crowd that ends all at once would overflow the server's queue.
_VIEWS_IN_FLIGHT = 8


class Answers(Protocol):
    """What a tracker needs to know of its detections."""

    def is_sure(self, found: DetectedObject) -> bool: ...
    def stages_for(self, label: str) -> frozenset[str]: ...
    def reads_text(self, label: str) -> bool: ...
    def min_score_of(self, classifier: str) -> float: ...
    def classify(self, view: StoredView, class_id: int) -> Future[DetectedObject]: ...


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

    def min_score_of(self, classifier: str) -> float:
        return -math.inf

    def classify(self, view: StoredView, class_id: int) -> Future[DetectedObject]:
        answer: Future[DetectedObject] = Future()
        answer.set_result(view.found)
        return answer


class _Question(NamedTuple):
    due: float
    history: TrackHistory
    stages: frozenset[str]
    view: StoredView
    answer: Future[DetectedObject]


class AnswerQueue:
    """Hands each answer to its track `delay` seconds of video after the question.

    A fixed delay makes a file give the same on every run. With None, an answer is handed over as
    soon as it is there, and no frame waits for one.
    """

    def __init__(self, answers: Answers, delay: float | None) -> None:
        self._answers, self._delay = answers, delay
        self._open: deque[_Question] = deque()

    def ask(self, history: TrackHistory, time: float, has_ended: bool) -> None:
        """Sends those of a track's views that are due."""
        history.route(stages := self._answers.stages_for(history.label))
        for view in history.to_classify(time, has_ended):
            if len(self._open) >= _VIEWS_IN_FLIGHT:
                futures.wait([self._open[-_VIEWS_IN_FLIGHT].answer])
            due = math.inf if self._delay is None else time + self._delay
            answer = self._answers.classify(view, history.class_id)
            self._open.append(_Question(due, history, stages, view, answer))

    def deliver(self, time: float) -> None:
        """Hands over the answers that are due. At an infinite time, those are all."""
        while self._open and (
            self._open[0].due <= time or (self._delay is None and self._open[0].answer.done())
        ):
            _, history, stages, view, answer = self._open.popleft()
            history.add_answer(view, answer.result(), stages, self._answers.min_score_of)

    def is_awaited(self, history: TrackHistory) -> bool:
        return any(each.history is history for each in self._open)

    def clear(self) -> None:
        while self._open:
            self._open.pop().answer.cancel()
