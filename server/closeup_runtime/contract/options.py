"""A request's parameters, checked and completed with the cascade's defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from closeup_runtime.contract import values
from closeup_runtime.contract.errors import RequestError, quoted, suggestion
from closeup_runtime.contract.parameters import (
    DESCRIBE,
    FOR_A_CLASSIFIER,
    FOR_A_PART,
    FOR_A_PHOTO,
    FOR_CROPS,
    Parameter,
)
from closeup_runtime.contract.values import GivenBox
from closeup_runtime.settings import Selection, Settings

# The protocol's own, which Triton passes on to the model.
_PROTOCOL = (
    *("binary_data_output", "id", "priority", "stream", "timeout"),
    *("traceparent", "tracestate"),
)

# None if Triton couldn't hand them over as JSON.
Given = Mapping[str, object] | None


@dataclass(frozen=True)
class Ranking:
    """Which of a classifier's classes are reported."""

    top_k: int
    min_score: float


@dataclass(frozen=True)
class Options:
    selection: Selection
    classifiers: dict[str, Ranking]
    boxes: list[GivenBox] | None  # They replace detection.
    parts: dict[str, Selection] = field(default_factory=dict)
    masks: bool = False  # The result has them.


def asks_for_description(given: Given, settings: Settings) -> bool:
    value = (given or {}).get(DESCRIBE.name, False)
    return bool(values.read(DESCRIBE.kind, DESCRIBE.name, value, settings))


def for_a_photo(given: Given, settings: Settings) -> Options:
    asked = _read(given, (*FOR_A_PHOTO, DESCRIBE), settings)
    for each in FOR_A_PHOTO:
        if each.needs_detector and each.name in asked and "boxes" in asked:
            raise values.invalid(each.name, "chooses among detections, so it can't go with boxes")
    detector, most = settings.detector, settings.limits.objects
    selection = Selection(
        min_score=asked.get("min_score", detector.min_score),
        class_min_scores={} if "min_score" in asked else detector.class_min_scores,
        class_ids=_narrowed(detector.class_ids, asked.get("classes")),
        max_objects=min(asked.get("max_objects", most), most),
        drops_doubles=detector.drops_doubles,
    )
    chosen = _chosen("classifiers", asked, settings)
    rankings = {x: _ranking(x, asked, settings) for x in chosen if x in settings.classifiers}
    needed = {*chosen, *(settings.classifiers[name].route.part for name in rankings)}
    parts = {x: _part_selection(x, asked, settings) for x in settings.parts if x in needed}
    if (masks := asked.get("masks", settings.gives_masks)) and not settings.gives_masks:
        raise values.invalid("masks", "can't be true, since this cascade has none")
    return Options(selection, rankings, asked.get("boxes"), parts, masks)


def for_crops(given: Given, settings: Settings) -> tuple[str, Ranking]:
    """The classifier's name, and what it is to report."""
    asked = _read(given, FOR_CROPS, settings)
    chosen = [x for x in _chosen("classifier", asked, settings) if x in settings.classifiers]
    if len(chosen) != 1:
        raise values.invalid("classifier", f"must name one of {', '.join(settings.classifiers)}")
    (name,) = chosen
    if "min_score" in asked:
        asked.setdefault(f"{name}.min_score", asked["min_score"])
    return name, _ranking(name, asked, settings)


def _read(given: Given, general: Sequence[Parameter], settings: Settings) -> dict[str, Any]:
    if given is None:
        raise values.invalid("a parameter", "is not UTF-8 text or a finite number")
    if not given:
        return {}
    known = {each.name: each for each in general}
    known |= {f"{x}.{each.name}": each for x in settings.classifiers for each in FOR_A_CLASSIFIER}
    if DESCRIBE in general:
        known |= {f"{x}.{each.name}": each for x in settings.parts for each in FOR_A_PART}
    for key in given:
        if key not in known and key not in _PROTOCOL and not key.startswith("triton_"):
            cause = f"there is no {quoted(key)}; {suggestion(key, known)}"
            raise RequestError("parameter_unknown", cause)
    return {
        key: values.read(each.kind, key, given[key], settings)
        for key, each in known.items()
        if key in given
    }


def _chosen(key: str, asked: Mapping[str, Any], settings: Settings) -> list[str]:
    names = [*settings.classifiers, *settings.parts]
    return [names[index] for index in asked[key]] if key in asked else names


def _ranking(name: str, asked: Mapping[str, Any], settings: Settings) -> Ranking:
    default = settings.classifiers[name]
    return Ranking(
        top_k=asked.get(f"{name}.top_k", asked.get("top_k", default.top_k)),
        min_score=asked.get(f"{name}.min_score", default.min_score),
    )


def _part_selection(name: str, asked: Mapping[str, Any], settings: Settings) -> Selection:
    selection = settings.parts[name].selection
    if min_score := asked.get(f"{name}.min_score"):
        selection = replace(selection, min_score=min_score, class_min_scores={})
    if most := asked.get(f"{name}.max_objects"):
        selection = replace(selection, max_objects=min(most, settings.limits.objects))
    return selection


def _narrowed(served: list[int] | None, asked: list[int] | None) -> list[int] | None:
    if asked is None:
        return served
    return [class_id for class_id in asked if served is None or class_id in served]
