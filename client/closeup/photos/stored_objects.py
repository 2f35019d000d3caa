"""Reads a photo's objects back from its text in any format, to compare two results."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from closeup._boxes import iou

_CORNERS = ("x1", "y1", "x2", "y2")
_NOT_OF_THE_OBJECT = ("file", "image_id", "build", "truncated")
_OF_THE_DETECTOR = ("label", "class_id", "category_id", "score")
_BOX_IN_A_TABLE = re.compile(r"(?<=\d\.\d\d)((?: +-?\d+){4})")
_DECIMAL = re.compile(r"(-?\d+(?:\.\d+)?e[-+]\d+|-?\d+\.\d+)")
# One step of the table, which rounds the most.
_SCORE_STEP, _PIXEL_STEP = 0.0101, 1.01
# Boxes of two labels that overlap by 0.85 are one object now. Rounding can lower that a little.
_DOUBLE_IOU = 0.8


class StoredObject(NamedTuple):
    box: Sequence[float]
    detection: str  # Its label and its score.
    answers: str


def parse(format_name: str, head: str, text: str) -> list[StoredObject]:
    """The objects in one photo's text. `head` starts the file, and names a CSV's columns."""
    if format_name == "table":
        return list(_of_table(text))
    rows: list[dict[str, Any]]
    if format_name == "csv":
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        rows = [row for row in csv.DictReader(io.StringIO(head + text, newline="")) if row["x1"]]
        # A cell that holds [] now was left empty then.
        rows = [{key: x for key, x in row.items() if x not in ("", "[]")} for row in rows]
        boxes = [[float(row.pop(key)) for key in _CORNERS] for row in rows]
    elif format_name == "coco":
        rows = json.loads(f"[{text}]")
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (row.pop("bbox") for row in rows)]
    else:
        rows = json.loads(text)["objects"] if text else []
        boxes = [row.pop("box") for row in rows]
    return list(map(_stored, boxes, rows))


def pair(
    then: list[StoredObject], now: list[StoredObject]
) -> list[tuple[StoredObject, StoredObject]] | None:
    """Each object with its twin. None unless the detector found the same, apart from doubles."""
    left, pairs = list(then), []
    for each in now:
        if (twin := next((x for x in left if _is_same_object(x, each)), None)) is None:
            return None
        left.remove(twin)
        pairs.append((twin, each))
    boxes = np.reshape([each.box for each in now], (-1, 4))
    are_doubles = all((iou(boxes, np.array(each.box)) > _DOUBLE_IOU).any() for each in left)
    return pairs if are_doubles else None


def has_same_words(a: str, b: str) -> bool:
    """Whether two texts agree, whatever their scores and coordinates."""
    return _DECIMAL.split(a)[::2] == _DECIMAL.split(b)[::2]


def is_same(a: str, b: str) -> bool:
    """Whether two texts agree, apart from their numbers' last digits."""
    numbers = zip(*(map(float, _DECIMAL.findall(each)) for each in (a, b)), strict=False)
    return has_same_words(a, b) and all(
        abs(x - y) <= (_SCORE_STEP if abs(x) <= 1 else _PIXEL_STEP) for x, y in numbers
    )


def _stored(box: Sequence[float], row: dict[str, Any]) -> StoredObject:
    detection = [row.pop(key, None) for key in _OF_THE_DETECTOR]
    answers = {key: x for key, x in row.items() if key not in _NOT_OF_THE_OBJECT}
    return StoredObject(box, json.dumps(detection), json.dumps(answers, sort_keys=True))


def _of_table(text: str) -> Iterator[StoredObject]:
    # The first line names the photo.
    for line in text.splitlines()[1:]:
        if found := _BOX_IN_A_TABLE.search(line):
            detection = " ".join(line[: found.start()].split())
            answers = " ".join(x for x in line[found.end() :].split() if x != "-")
            yield StoredObject(list(map(float, found[1].split())), detection, answers)


def _is_same_object(a: StoredObject, b: StoredObject) -> bool:
    is_in_place = all(abs(x - y) <= _PIXEL_STEP for x, y in zip(a.box, b.box, strict=True))
    return is_in_place and is_same(a.detection, b.detection)
