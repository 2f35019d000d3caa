"""Request parameters, checked and completed with the cascade's defaults."""

import json
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from closeup_runtime.errors import RequestError, quoted, suggestion
from closeup_runtime.settings import LOWEST_SCORE, MAX_OBJECTS, Settings, with_int_keys

_GENERAL = ("min_score", "classes", "max_objects", "classifiers", "top_k")
_PER_CLASSIFIER = ("min_score", "top_k")
# The protocol's own, which Triton passes on to the model.
_PROTOCOL = ("binary_data_output", "priority", "stream", "timeout", "traceparent", "tracestate")


@dataclass(frozen=True)
class Ranking:
    """Which of a classifier's classes are reported."""

    top_k: int
    min_score: float


@dataclass(frozen=True)
class Options:
    min_score: float
    class_min_scores: dict[int, float]
    class_ids: list[int] | None
    max_objects: int
    classifiers: dict[str, Ranking]

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Options":
        fields = json.loads(text)
        fields["class_min_scores"] = with_int_keys(fields["class_min_scores"])
        rankings = {name: Ranking(**each) for name, each in fields.pop("classifiers").items()}
        return cls(classifiers=rankings, **fields)


def parse(parameters: Mapping[str, object], settings: Settings) -> Options:
    _refuse_unknown(parameters, settings)
    rankings = {
        name: Ranking(
            top_k=_count(parameters, f"{name}.top_k", _count(parameters, "top_k", default.top_k)),
            min_score=_score(parameters, f"{name}.min_score", default.min_score, lowest=0),
        )
        for name, default in settings.classifiers.items()
    }
    chosen = _selection(parameters, "classifiers", list(rankings))
    return Options(
        min_score=_score(parameters, "min_score", settings.min_score, lowest=LOWEST_SCORE),
        class_min_scores={} if "min_score" in parameters else settings.class_min_scores,
        class_ids=_narrowed(settings.class_ids, _selection(parameters, "classes", settings.labels)),
        max_objects=min(_count(parameters, "max_objects", MAX_OBJECTS), MAX_OBJECTS),
        classifiers={
            name: ranking
            for index, (name, ranking) in enumerate(rankings.items())
            if chosen is None or index in chosen
        },
    )


def folded(name: str) -> str:
    """The same for any letter case, any kind of space, and either encoding of an accent."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _narrowed(served: list[int] | None, asked: list[int] | None) -> list[int] | None:
    if asked is None:
        return served
    return [class_id for class_id in asked if served is None or class_id in served]


def _refuse_unknown(parameters: Mapping[str, object], settings: Settings) -> None:
    known = [*_GENERAL, *(f"{x}.{key}" for x in settings.classifiers for key in _PER_CLASSIFIER)]
    for key in parameters:
        if key not in known and key not in _PROTOCOL and not key.startswith("triton_"):
            raise RequestError(
                "parameter_unknown", f"there is no {quoted(key)}; {suggestion(key, known)}"
            )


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
    try:
        names: list[str] = json.loads(text)
        if all(isinstance(name, str) for name in names):
            return names
    except (ValueError, RecursionError):
        pass
    raise _invalid(key, f"must be one name or a JSON array of names, not {quoted(text)}")


def _invalid(key: str, problem: str) -> RequestError:
    return RequestError("parameter_invalid", f"{key} {problem}")
