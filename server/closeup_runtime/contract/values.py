"""Reads a parameter's value, which may come as text whatever its kind."""

import json
import math
import unicodedata
from dataclasses import dataclass
from typing import Any, assert_never

from closeup_runtime.contract import sizes
from closeup_runtime.contract.errors import RequestError, quoted, suggestion
from closeup_runtime.contract.parameters import NO_CLASS, Kind
from closeup_runtime.settings import LOWEST_SCORE, Settings

_BOXES = "must be a JSON array of [x1, y1, x2, y2] or [x1, y1, x2, y2, class]"


@dataclass(frozen=True)
class GivenBox:
    box_xyxy: list[float]
    class_id: int


def read(kind: Kind, key: str, value: object, settings: Settings) -> Any:
    """A list of names comes back as their positions."""
    code = "too_many_crops" if kind == "boxes" else "parameter_invalid"
    sizes.check(key, len(str(value)), sizes.for_a_parameter(kind, settings), code)
    match kind:
        case "threshold" | "score":
            return _score(key, value, lowest=LOWEST_SCORE if kind == "threshold" else 0)
        case "count":
            return _count(key, value)
        case "labels":
            return _positions(key, value, settings.detector.labels)
        case "classifiers":
            return _positions(key, value, [*settings.classifiers, *settings.parts])
        case "boxes":
            return _boxes(value, settings)
        case "switch":
            return _switch(key, value)
        case _:
            assert_never(kind)


def folded(name: str) -> str:
    """The same for any letter case, any kind of space, and either encoding of an accent."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def invalid(key: str, problem: str) -> RequestError:
    return RequestError("parameter_invalid", f"{key} {problem}")


def _score(key: str, value: object, lowest: float) -> float:
    number = _number(value)
    if not lowest <= number <= 1:
        raise invalid(key, f"must be a number from {lowest} to 1, not {quoted(value)}")
    return number


def _count(key: str, value: object) -> int:
    number = _number(value)
    if not (number >= 1 and number.is_integer()):
        raise invalid(key, f"must be a whole number of 1 or more, not {quoted(value)}")
    return int(number)


def _switch(key: str, value: object) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise invalid(key, f"must be true or false, not {quoted(value)}")
    return str(value).lower() in ("true", "1")


def _boxes(value: object, settings: Settings) -> list[GivenBox]:
    rows = _json(str(value))
    if not isinstance(rows, list):
        raise invalid("boxes", f"{_BOXES}, not {quoted(value)}")
    if len(rows) > settings.limits.objects:
        cause = f"there are {len(rows)} boxes, and a request may have {settings.limits.objects}"
        raise RequestError("too_many_crops", cause)
    return [_box(row, settings.detector.labels) for row in rows]


def _box(row: object, labels: list[str]) -> GivenBox:
    values = row if isinstance(row, list) and len(row) in (4, 5) else [math.nan] * 4
    x1, y1, x2, y2 = corners = [_number(each) for each in values[:4]]
    if not all(map(math.isfinite, corners)):
        raise invalid("boxes", f"{_BOXES}, but one is {quoted(row)}")
    if x2 < x1 or y2 < y1:
        raise invalid("boxes", f"has {quoted(row)}; give two corners, not a width and a height")
    return GivenBox(corners, _class_id(values[4], labels) if values[4:] else NO_CLASS)


def _class_id(value: object, labels: list[str]) -> int:
    if isinstance(value, str):
        if value in labels:
            return labels.index(value)
        if ids := _positions("boxes", json.dumps([value]), labels):
            return ids[0]
    number = _number(value)
    if not (number.is_integer() and NO_CLASS <= number < len(labels)):
        last = len(labels) - 1
        raise invalid("boxes", f"has the class {quoted(value)}; give a label, or 0 to {last}")
    return int(number)


def _positions(key: str, value: object, names: list[str]) -> list[int]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(folded(name), []).append(index)

    # A label may hold commas or brackets, so the whole text is tried as one name first.
    text = str(value).strip()
    is_array = text.startswith("[") and folded(text) not in positions
    picked: set[int] = set()
    for name in _json_names(key, text) if is_array else [text]:
        if folded(name) not in positions:
            several = 'write several as ["a", "b"], or on a command line repeat the flag'
            hint = several if "," in name else suggestion(name, names)
            raise invalid(key, f"has the unknown name {quoted(name)}; {hint}")
        picked.update(positions[folded(name)])
    return sorted(picked)


def _json_names(key: str, text: str) -> list[str]:
    names = _json(text)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return names
    raise invalid(key, f"must be one name or a JSON array of names, not {quoted(text)}")


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _number(value: object) -> float:
    """NaN for what is no number, which then fails every range check."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
