"""The two calls that tracking makes: detecting in a frame, and classifying a view."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np

from closeup._boxes import iou
from closeup._description import Cascade
from closeup._errors import CloseupError, ServerError
from closeup._objects import DetectedObject
from closeup._results import Result
from closeup._tracking.views import StoredView
from closeup._transport.core import Core, Upload
from closeup._types import Array

Submit = Callable[[Coroutine[Any, Any, Any]], Future[Any]]

# A weak detection starts no track, but keeps one alive. This makes ByteTrack's 0.1 of the usual.
_WEAK_SHARE = 1 / 3
_LOWEST_SCORE = 0.01
_FOUND_AGAIN_IOU = 0.3
_FOR_THE_DETECTOR = ("min_score", "classes", "max_objects")


class ServerCalls:
    def __init__(
        self, core: Core, submit: Submit, jpeg_quality: int | None, given: dict[str, str]
    ) -> None:
        self._core, self._submit, self._jpeg_quality = core, submit, jpeg_quality
        cascade: Cascade = submit(core.describe()).result()
        self.cascade = cascade
        # A mistyped parameter is refused now, and not when the first track is classified.
        result_of(self.send(self.upload(np.zeros((1, 1), np.uint8)), given))

        min_score = given.get("min_score", cascade.min_score)
        if min_score is None and cascade.labels:
            raise ServerError(
                "This repository doesn't state its detector's min_score. "
                "Build it again with `closeup build`, or give a min_score."
            )
        # Without a detector, each frame is one object with the score 1.
        self._min_score = 1.0 if min_score is None else float(min_score)
        self._by_label = {} if "min_score" in given else cascade.class_min_score
        weak = _WEAK_SHARE * min([self._min_score, *self._by_label.values()])
        self._detecting = {key: x for key, x in given.items() if key in _FOR_THE_DETECTOR}
        self._detecting |= core.photo_parameters(min_score=max(round(weak, 4), _LOWEST_SCORE))
        self._classifying = {key: x for key, x in given.items() if key not in _FOR_THE_DETECTOR}
        self._needs_points = any(x.aligns and not x.part for x in cascade.classifiers.values())

    def upload(self, bgr: Array) -> Upload:
        return self._core.upload(bgr, False, self._jpeg_quality)

    def send(self, upload: Upload, parameters: dict[str, str]) -> Future[Result | CloseupError]:
        return self._submit(self._core.result_or_error(upload, parameters))

    def detect(self, upload: Upload) -> Future[Result | CloseupError]:
        return self.send(upload, self._detecting | {"classifiers": "[]"})

    def objects_in(self, result: Result) -> list[DetectedObject]:
        """The detections, without `if_empty`'s whole frame, which would be a track of its own."""
        return [x for x in result.objects if x.class_id >= 0 or not self.cascade.labels]

    def is_sure(self, found: DetectedObject) -> bool:
        return found.score >= self._by_label.get(found.label, self._min_score)

    def classify(self, view: StoredView, class_id: int) -> Callable[[], DetectedObject]:
        """Sends a view, and returns what waits for its answer, which is in pixels of the frame."""
        # A caller's box has no points, so for alignment the detector finds the object again.
        box = self._core.photo_parameters(boxes=[[*view.box, class_id]])
        choice = self._detecting if self._needs_points else box
        sent = self.send(self.upload(view.pixels), self._classifying | choice)
        return lambda: self._answer_in(result_of(sent), view)

    def _answer_in(self, result: Result, view: StoredView) -> DetectedObject:
        overlaps = iou(result.xyxy, np.array(view.box))
        if self._needs_points and overlaps.max(initial=0) < _FOUND_AGAIN_IOU:
            stages = sorted(self.stages_for(view.found.label))
            return replace(view.found, skipped=dict.fromkeys(stages, "no_points"))
        return _moved(result.objects[overlaps.argmax()], view.left, view.top)

    def reads_text(self, label: str) -> bool:
        """Whether text is read on an object with this label, or on its parts."""
        stages, classifiers = self.stages_for(label), self.cascade.classifiers
        return any(y.output == "text" and (y.part or x) in stages for x, y in classifiers.items())

    def stages_for(self, label: str) -> frozenset[str]:
        """The classifiers and parts that see an object with this label."""
        if self._classifying.get("classifiers") == "[]":
            return frozenset()
        routes = {name: x.classes for name, x in self.cascade.classifiers.items() if not x.part}
        routes |= {name: each.of for name, each in self.cascade.parts.items()}
        return frozenset(x for x, y in routes.items() if y is None or label in ("", *y))


def result_of(sent: Future[Result | CloseupError]) -> Result:
    if isinstance(outcome := sent.result(), CloseupError):
        raise outcome
    return outcome


def _moved(found: DetectedObject, right: int, down: int) -> DetectedObject:
    x1, y1, x2, y2 = np.add(found.box, (right, down, right, down)).round(1).tolist()
    return replace(
        found,
        box=(x1, y1, x2, y2),
        points=tuple((round(x + right, 1), round(y + down, 1), z) for x, y, z in found.points),
        parts={name: [_moved(x, right, down) for x in own] for name, own in found.parts.items()},
    )
