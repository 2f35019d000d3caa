"""The two calls that tracking makes: detecting in a frame, and classifying a view."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from closeup._boxes import iou
from closeup._description import Cascade
from closeup._errors import CloseupError, ServerError
from closeup._objects import DetectedObject
from closeup._results import Result
from closeup._sources.frames import Frame
from closeup._tracking.views import StoredView
from closeup._transport.core import Core
from closeup._types import Array

Answer = TypeVar("Answer")
Submit = Callable[[Coroutine[Any, Any, Any]], Future[Any]]

# A weak detection starts no track, but keeps one alive. This makes ByteTrack's 0.1 of the usual.
_WEAK_SHARE = 1 / 3
_LOWEST_SCORE = 0.01
_FOUND_AGAIN_IOU = 0.3
_FOR_THE_DETECTOR = ("min_score", "classes", "max_objects")
_NO_CLASSIFIERS = {"classifiers": "[]"}
_NO_MASKS = {"masks": "false"}


class ServerCalls:
    def __init__(
        self, core: Core, submit: Submit, jpeg_quality: int | None, given: dict[str, str]
    ) -> None:
        self._core, self._submit, self._jpeg_quality = core, submit, jpeg_quality
        cascade: Cascade = submit(core.describe()).result()
        self.cascade = cascade
        # A mistyped parameter is refused now, and not when the first track is classified.
        self._send(np.zeros((1, 1), np.uint8), given, bool).result()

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
        if cascade.has_masks:
            # A track keeps none. A classifier that needs one still gets it on the server.
            self._detecting |= _NO_MASKS
            self._classifying |= _NO_MASKS
        own = [each for each in cascade.classifiers.values() if not each.part]
        self._lack = next(
            ("no_points" if x.aligns else "no_mask" for x in own if x.aligns or x.fills_background),
            None,
        )

    def size_to_send(self, frame: Frame) -> tuple[int, int]:
        """The width and height in which the detector sees a frame, if that is much smaller."""
        if self.cascade.tiles or not self.cascade.size:
            return frame.size_wh
        shares = np.divide(self.cascade.size[::-1], frame.size_wh)
        # Below that the saving is small, and a frame gives just what it would as a photo.
        if (share := shares.max() if self.cascade.stretches else shares.min()) > 0.5:
            return frame.size_wh
        width, height = (max(round(side * share), 1) for side in frame.size_wh)
        return width, height

    def detect(self, frame: Frame) -> Future[list[DetectedObject]]:
        """Sends a frame. Its objects come in the frame's own pixels."""
        size_wh = self.size_to_send(frame)
        scale = np.divide(frame.size_wh, size_wh)

        def objects_in(result: Result) -> list[DetectedObject]:
            # With `if_empty`, an empty road would be a track between every two cars.
            found = (x for x in result.objects if x.class_id >= 0 or not self.cascade.labels)
            return [_placed(each, scale, np.zeros(2)) for each in found]

        return self._send(frame.at_size(size_wh), self._detecting | _NO_CLASSIFIERS, objects_in)

    def is_sure(self, found: DetectedObject) -> bool:
        return found.score >= self._by_label.get(found.label, self._min_score)

    def classify(self, view: StoredView, class_id: int) -> Future[DetectedObject]:
        """Sends a view. Its answer comes in pixels of the frame."""
        # A caller's box has no points or mask, so for those the detector finds the object again.
        box = self._core.photo_parameters(boxes=[[*view.box, class_id]])
        choice = self._detecting if self._lack else box
        return self._send(view.pixels, self._classifying | choice, partial(self._answer_in, view))

    def _send(
        self, bgr: Array, parameters: dict[str, str], read: Callable[[Result], Answer]
    ) -> Future[Answer]:
        async def ask() -> Answer:
            if isinstance(outcome := await core.result_or_error(upload, parameters), CloseupError):
                raise outcome
            return read(outcome)

        core = self._core
        upload = core.upload(bgr, False, self._jpeg_quality)
        return self._submit(ask())

    def _answer_in(self, view: StoredView, result: Result) -> DetectedObject:
        overlaps = iou(result.xyxy, np.array(view.box))
        if self._lack and overlaps.max(initial=0) < _FOUND_AGAIN_IOU:
            stages = sorted(self.stages_for(view.found.label))
            return replace(view.found, skipped=dict.fromkeys(stages, self._lack))
        return _placed(
            result.objects[overlaps.argmax()], np.ones(2), np.array([view.left, view.top])
        )

    def reads_text(self, label: str) -> bool:
        """Whether text is read on an object with this label, or on its parts."""
        stages, classifiers = self.stages_for(label), self.cascade.classifiers
        return any(y.output == "text" and (y.part or x) in stages for x, y in classifiers.items())

    def min_score_of(self, classifier: str) -> float:
        configured = self.cascade.classifiers[classifier].min_score
        return float(self._classifying.get(f"{classifier}.min_score", configured))

    def stages_for(self, label: str) -> frozenset[str]:
        """The classifiers and parts that see an object with this label."""
        if self._classifying.get("classifiers") == "[]":
            return frozenset()
        routes = {name: x.classes for name, x in self.cascade.classifiers.items() if not x.part}
        routes |= {name: each.of for name, each in self.cascade.parts.items()}
        return frozenset(x for x, y in routes.items() if y is None or label in ("", *y))


def _placed(found: DetectedObject, scale: Array, corner: Array) -> DetectedObject:
    """Takes an object from the pixels that were sent to those of the frame."""

    def place(x: float, y: float) -> tuple[float, float]:
        return round(float(x * scale[0] + corner[0]), 1), round(float(y * scale[1] + corner[1]), 1)

    return replace(
        found,
        box=(*place(*found.box[:2]), *place(*found.box[2:])),
        points=tuple((*place(x, y), score) for x, y, score in found.points),
        parts={name: [_placed(x, scale, corner) for x in own] for name, own in found.parts.items()},
    )
