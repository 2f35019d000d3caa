"""Finds the boxes to hide. Where there is doubt, it hides more."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from closeup import Cascade, Client, CloseupError, DetectedObject, Part, Result
from closeup._tracking.records import Box
from closeup_runtime.settings import LOWEST_SCORE

# Of the cascade's own thresholds. docs/blur.md shows what that gains and costs.
_THRESHOLD_SHARE = 1 / 3
_NO_CAP = 2**31
_FOR_THE_DETECTOR = ("min_score", "classes")
# A picture with too many objects is searched in two overlapping halves, and these likewise.
_HALF, _MOST_SPLITS = 0.6, 6


class BlurSearch:
    """Asks a server with low thresholds and no cap. `given` are the caller's own parameters."""

    def __init__(self, client: Client, cascade: Cascade, given: Mapping[str, Any]) -> None:
        if not (cascade.labels or cascade.parts or "boxes" in given):
            raise CloseupError("--blur needs a detector or a part, and this cascade has neither.")
        if "max_objects" in given:
            raise CloseupError("--blur hides every object, so it can't go with --max-objects.")
        self._client, self._cascade, self._names_classes = client, cascade, "classes" in given
        chosen = given.get("classifiers")
        named = {name.strip().casefold() for name in chosen or ()}
        self._parts = [x for x in cascade.parts if x.casefold() in named] or list(cascade.parts)
        self.parameters = _lenient(cascade, self._parts, "boxes" not in given) | dict(given)
        """For a request whose result also serves other outputs."""
        if chosen is not None:
            self.parameters["classifiers"] = [*chosen, *self._parts]
        self._for_boxes_only: dict[str, Any] = self.parameters | {"classifiers": self._parts}
        self._for_boxes_only |= {"masks": False} if cascade.has_masks else {}

    def boxes(self, picture: Image.Image, result: Result | None = None) -> list[Box]:
        """What to hide in a picture. `result` is its answer to `parameters`, if there is one."""
        return list(self._search(picture, result, _MOST_SPLITS))

    def _search(self, picture: Image.Image, result: Result | None, splits: int) -> Iterator[Box]:
        result = result or self._client.predict(picture, **self._for_boxes_only)
        for found in result.objects:
            yield from self._hidden_of(found, picture.size)
        if self._parts and "boxes" not in self.parameters and self._has_only_weak(result):
            # With `if_empty`, the usual threshold would have had the whole picture searched.
            whole = {x: y for x, y in self._for_boxes_only.items() if x not in _FOR_THE_DETECTOR}
            (found,) = self._client.predict(picture, boxes=[(0, 0, *picture.size)], **whole).objects
            yield from self._parts_of(found)
        if not result.truncated:
            return
        if not splits or "boxes" in self.parameters:
            raise CloseupError("it has too many objects to hide them all; raise limits.objects")
        for half in _halves(*picture.size):
            for box in self._search(picture.crop(half), None, splits - 1):
                x1, y1, x2, y2 = np.add(box, half[:2] * 2).tolist()
                yield x1, y1, x2, y2

    def _has_only_weak(self, result: Result) -> bool:
        usual, by_label = self._cascade.min_score or 0, self._cascade.class_min_score
        return bool(result.objects) and all(
            x.score < by_label.get(x.label, usual) for x in result.objects
        )

    def _parts_of(self, found: DetectedObject) -> list[Box]:
        return [part.box for name in self._parts for part in found.parts.get(name, ())]

    def _hidden_of(self, found: DetectedObject, size_wh: tuple[int, int]) -> Iterator[Box]:
        yield from self._parts_of(found)
        is_the_photo = found.class_id < 0 and found.box == (0, 0, *size_wh)
        # An object that was too small to be searched for a part may still show one.
        is_unsearched = not found.skipped.keys().isdisjoint(self._parts)
        # One that the caller has named, and that no part is sought on, is meant itself.
        is_meant = not self._parts or (self._names_classes and not found.parts)
        if is_unsearched or (is_meant and not is_the_photo):
            yield found.box


def _lenient(cascade: Cascade, parts: list[str], detects: bool) -> dict[str, Any]:
    searches: dict[str, Cascade | Part] = {f"{name}.": cascade.parts[name] for name in parts}
    searches |= {"": cascade} if detects and cascade.labels else {}
    parameters: dict[str, Any] = {f"{name}.max_objects": _NO_CAP for name in parts}
    for prefix, each in searches.items():
        if each.min_score is None:
            raise CloseupError(
                "--blur needs the cascade's thresholds, which this repository doesn't state. "
                "Build it again with `closeup build`."
            )
        lowest = _THRESHOLD_SHARE * min([each.min_score, *each.class_min_score.values()])
        parameters[f"{prefix}min_score"] = max(round(lowest, 4), LOWEST_SCORE)
    return parameters


def _halves(width: int, height: int) -> list[tuple[int, int, int, int]]:
    half = max(round(_HALF * max(width, height)), 1)
    if width >= height:
        return [(0, 0, half, height), (width - half, 0, width, height)]
    return [(0, 0, width, half), (0, height - half, width, height)]
