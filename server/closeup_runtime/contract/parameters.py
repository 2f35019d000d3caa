"""Request parameters, checked and completed with the cascade's defaults."""

import json
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from closeup_runtime.cascade.routing import NO_CLASS
from closeup_runtime.contract.errors import RequestError, quoted, suggestion
from closeup_runtime.settings import LOWEST_SCORE, Settings, with_int_keys

_FOR_DETECTION = ("min_score", "classes", "max_objects")
_FOR_A_PHOTO = (*_FOR_DETECTION, "boxes", "classifiers", "top_k", "describe")
_FOR_CROPS = ("classifier", "min_score", "top_k")
_PER_CLASSIFIER = ("min_score", "top_k")
# The protocol's own, which Triton passes on to the model.
_PROTOCOL = (
    *("binary_data_output", "id", "priority", "stream", "timeout"),
    *("traceparent", "tracestate"),
)
_BOXES = "must be a JSON array of [x1, y1, x2, y2] or [x1, y1, x2, y2, class]"


@dataclass(frozen=True)
class Ranking:
    """Which of a classifier's classes are reported."""

    top_k: int
    min_score: float


@dataclass(frozen=True)
class GivenBox:
    box_xyxy: list[float]
    class_id: int


@dataclass(frozen=True)
class Options:
    min_score: float
    class_min_scores: dict[int, float]
    class_ids: list[int] | None
    max_objects: int
    classifiers: dict[str, Ranking]
    boxes: list[GivenBox] | None = None  # They replace detection.

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Options":
        fields = json.loads(text)
        fields["class_min_scores"] = with_int_keys(fields["class_min_scores"])
        rankings = {name: Ranking(**each) for name, each in fields.pop("classifiers").items()}
        if fields["boxes"] is not None:
            fields["boxes"] = [GivenBox(**each) for each in fields["boxes"]]
        return cls(classifiers=rankings, **fields)


def parse(given: Mapping[str, object] | None, settings: Settings) -> Options:
    parameters = _known(given, _FOR_A_PHOTO, settings)
    rankings = _rankings(parameters, settings)
    most = settings.limits.objects
    chosen = _selection(parameters, "classifiers", list(rankings))
    return Options(
        min_score=_score(parameters, "min_score", settings.min_score, lowest=LOWEST_SCORE),
        class_min_scores={} if "min_score" in parameters else settings.class_min_scores,
        class_ids=_narrowed(settings.class_ids, _selection(parameters, "classes", settings.labels)),
        max_objects=min(_count(parameters, "max_objects", most), most),
        classifiers={
            name: ranking
            for index, (name, ranking) in enumerate(rankings.items())
            if chosen is None or index in chosen
        },
        boxes=_boxes(parameters, settings) if "boxes" in parameters else None,
    )


def asks_for_description(given: Mapping[str, object] | None) -> bool:
    value = (given or {}).get("describe", False)
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise _invalid("describe", f"must be true or false, not {quoted(value)}")
    return str(value).lower() in ("true", "1")


def parse_for_crops(given: Mapping[str, object] | None, settings: Settings) -> tuple[str, Ranking]:
    """The classifier's name, and what it is to report."""
    parameters, names = _known(given, _FOR_CROPS, settings), list(settings.classifiers)
    chosen = _selection(parameters, "classifier", names)
    if len(names if chosen is None else chosen) != 1:
        raise _invalid("classifier", f"must name one of {', '.join(names)}")
    name = names[chosen[0] if chosen else 0]
    if "min_score" in parameters:
        lowest = _score(parameters, "min_score", 0, lowest=0)
        parameters = {f"{name}.min_score": lowest, **parameters}
    return name, _rankings(parameters, settings)[name]


def folded(name: str) -> str:
    """The same for any letter case, any kind of space, and either encoding of an accent."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _narrowed(served: list[int] | None, asked: list[int] | None) -> list[int] | None:
    if asked is None:
        return served
    return [class_id for class_id in asked if served is None or class_id in served]


def _known(
    parameters: Mapping[str, object] | None, general: tuple[str, ...], settings: Settings
) -> Mapping[str, object]:
    if parameters is None:
        raise _invalid("a parameter", "is not UTF-8 text or a finite number")
    known = [*general, *(f"{x}.{key}" for x in settings.classifiers for key in _PER_CLASSIFIER)]
    for key in parameters:
        if key not in known and key not in _PROTOCOL and not key.startswith("triton_"):
            raise RequestError(
                "parameter_unknown", f"there is no {quoted(key)}; {suggestion(key, known)}"
            )
    return parameters


def _rankings(parameters: Mapping[str, object], settings: Settings) -> dict[str, Ranking]:
    return {
        name: Ranking(
            top_k=_count(parameters, f"{name}.top_k", _count(parameters, "top_k", default.top_k)),
            min_score=_score(parameters, f"{name}.min_score", default.min_score, lowest=0),
        )
        for name, default in settings.classifiers.items()
    }


def _boxes(parameters: Mapping[str, object], settings: Settings) -> list[GivenBox]:
    for key in _FOR_DETECTION:
        if key in parameters:
            raise _invalid(key, "chooses among detections, so it can't go with boxes")
    rows = _json(str(parameters["boxes"]))
    if not isinstance(rows, list):
        raise _invalid("boxes", f"{_BOXES}, not {quoted(parameters['boxes'])}")
    if len(rows) > settings.limits.objects:
        cause = f"there are {len(rows)} boxes, and a request may have {settings.limits.objects}"
        raise RequestError("too_many_crops", cause)
    return [_box(row, settings.labels) for row in rows]


def _box(row: object, labels: list[str]) -> GivenBox:
    values = row if isinstance(row, list) and len(row) in (4, 5) else [math.nan] * 4
    x1, y1, x2, y2 = corners = [_number(each) for each in values[:4]]
    if not all(map(math.isfinite, corners)):
        raise _invalid("boxes", f"{_BOXES}, but one is {quoted(row)}")
    if x2 < x1 or y2 < y1:
        raise _invalid("boxes", f"has {quoted(row)}; give two corners, not a width and a height")
    return GivenBox(corners, _class_id(values[4], labels) if values[4:] else NO_CLASS)


def _class_id(value: object, labels: list[str]) -> int:
    if isinstance(value, str):
        if value in labels:
            return labels.index(value)
        if ids := _selection({"boxes": json.dumps([value])}, "boxes", labels):
            return ids[0]
    number = _number(value)
    if not (number.is_integer() and NO_CLASS <= number < len(labels)):
        last = len(labels) - 1
        raise _invalid("boxes", f"has the class {quoted(value)}; give a label, or 0 to {last}")
    return int(number)


def _score(parameters: Mapping[str, object], key: str, default: float, lowest: float) -> float:
    value = parameters.get(key, default)
    number = _number(value)
    if not lowest <= number <= 1:
        raise _invalid(key, f"must be a number from {lowest} to 1, not {quoted(value)}")
    return number


def _count(parameters: Mapping[str, object], key: str, default: int) -> int:
    value = parameters.get(key, default)
    number = _number(value)
    if not (number >= 1 and number.is_integer()):
        raise _invalid(key, f"must be a whole number of 1 or more, not {quoted(value)}")
    return int(number)


def _number(value: object) -> float:
    """NaN for what is no number, which then fails every range check."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _selection(parameters: Mapping[str, object], key: str, names: list[str]) -> list[int] | None:
    """The positions in `names` that a list parameter picks, or None when it is absent."""
    if key not in parameters:
        return None
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(folded(name), []).append(index)

    # A label may hold commas or brackets, so the whole text is tried as one name first.
    text = str(parameters[key]).strip()
    is_array = text.startswith("[") and folded(text) not in positions
    picked: set[int] = set()
    for name in _json_names(key, text) if is_array else [text]:
        if folded(name) not in positions:
            hint = 'write several as ["a", "b"]' if "," in name else suggestion(name, names)
            raise _invalid(key, f"has the unknown name {quoted(name)}; {hint}")
        picked.update(positions[folded(name)])
    return sorted(picked)


def _json_names(key: str, text: str) -> list[str]:
    names = _json(text)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return names
    raise _invalid(key, f"must be one name or a JSON array of names, not {quoted(text)}")


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _invalid(key: str, problem: str) -> RequestError:
    return RequestError("parameter_invalid", f"{key} {problem}")
