"""The public result documents. docs/api.md describes them."""

import json
from dataclasses import dataclass, field
from itertools import chain

from closeup_runtime.contract.masks import Mask
from closeup_runtime.contract.numbers import Json
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.settings import Detector, Reader, Route, Selection, Settings, Size

FORMAT = 1
# It keeps the place of a `Json`. No text can hold it, since there the quotes would be escaped.
_GAP = '{"":0}'

Entry = dict[str, object]


@dataclass(slots=True)
class Answers:
    """What the classifiers made of one object, by their names."""

    classifications: dict[str, list[Entry]] = field(default_factory=dict)
    features: dict[str, Json] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def fields(self) -> Entry:
        fields: Entry = {"classifications": self.classifications}
        if self.features:
            fields["features"] = self.features
        if self.skipped:
            fields["skipped"] = self.skipped
        return fields


@dataclass(slots=True)
class Detection:
    box_xyxy: list[float]
    class_id: int
    score: float
    points: list[list[float]] = field(default_factory=list)  # x, y and score.
    # Of a rotated box, in degrees. Its corners are then the points.
    angle: float | None = None
    mask: Mask | None = None
    answers: Answers = field(default_factory=Answers)
    parts: dict[str, list["Detection"]] = field(default_factory=dict)


@dataclass
class Findings:
    """All that is known of one photo."""

    size_hw: Size
    objects: list[Detection]
    truncated: bool

    def objects_of(self, part: str | None) -> list[Detection]:
        """None is the main detector."""
        if part is None:
            return self.objects
        return [each for owner in self.objects for each in owner.parts.get(part, ())]


def entry(labels: list[str], class_id: int, score: float) -> Entry:
    label = "" if class_id == NO_CLASS else labels[class_id]
    # To four digits. round(score, 4) goes through text, and takes five times as long.
    return {"label": label, "class_id": class_id, "score": round(score * 1e4) / 1e4}


def write(settings: Settings, findings: Findings, with_masks: bool = False) -> str:
    labels, masks_hw = settings.detector.labels, findings.size_hw if with_masks else None
    objects = [_object(settings, labels, each, masks_hw) for each in findings.objects]
    (height, width), truncated = findings.size_hw, findings.truncated
    return _text(settings, width=width, height=height, truncated=truncated, objects=objects)


def write_crops(settings: Settings, answers: list[Answers]) -> str:
    return _text(settings, crops=[each.fields() for each in answers])


def describe(settings: Settings) -> str:
    def routed(route: Route) -> list[str] | None:
        labels = settings.labels_of(route)
        return None if route.class_ids is None else [labels[each] for each in route.class_ids]

    classifiers = {
        name: {
            "labels": each.labels if each.head == "classes" else None,
            "classes": routed(each.route),
            "top_k": each.top_k,
            "min_score": each.min_score,
            **_with_content(
                part=each.route.part,
                output=each.head == "text" and each.head,
                aligns=bool(each.route.template),
                template=each.route.template,
                size=each.route.template and each.stage.fitting.size_hw,
                fills_background=each.stage.fitting.fills_background,
                features=each.features,
                network=each.network,
            ),
        }
        for name, each in settings.classifiers.items()
    }
    parts = {
        name: {
            "labels": each.labels,
            "of": routed(each.route),
            "max_objects": each.selection.max_objects,
            **_thresholds(each.selection, each.labels),
            **_shapes(each.reader),
        }
        for name, each in settings.parts.items()
    }
    detector = settings.detector
    tiles = detector.tiling and detector.tiling.side
    more = _with_content(
        size=detector.fitting and detector.fitting.size_hw,
        stretches=detector.fitting and detector.fitting.fit == "stretch",
        **_thresholds(detector, detector.labels),
        parts=parts,
        **_shapes(detector.reader),
        tiles=tiles,
        file_mib=settings.limits.file_mib,
    )
    return _text(
        settings, name=settings.name, labels=detector.labels, classifiers=classifiers, **more
    )


def _thresholds(search: Detector | Selection, labels: list[str]) -> Entry:
    by_label = {labels[class_id]: score for class_id, score in search.class_min_scores.items()}
    return _with_content(min_score=search.min_score, class_min_score=by_label)


def _shapes(reader: Reader) -> Entry:
    """What a detector's objects have besides a box."""
    points, is_rotated = reader.fields.reported_points, reader.fields.has_angle
    return _with_content(points=points, rotated=is_rotated, masks=reader.gives_masks)


def _object(
    settings: Settings, labels: list[str], found: Detection, masks_hw: Size | None
) -> Entry:
    fields = {"box": found.box_xyxy, **entry(labels, found.class_id, found.score)}
    if found.points:
        fields["points"] = found.points
    if found.angle is not None:
        fields["angle"] = found.angle
    if found.mask and masks_hw:
        fields["mask"] = found.mask.encoded(masks_hw)
    fields |= found.answers.fields()
    if found.parts:
        fields["parts"] = {
            name: [
                _object(settings, settings.parts[name].labels, each, masks_hw) for each in objects
            ]
            for name, objects in found.parts.items()
        }
    return fields


def _with_content(**fields: object) -> Entry:
    return {key: value for key, value in fields.items() if value}


def _text(settings: Settings, **fields: object) -> str:
    fillings: list[str] = []

    def leave_gap(value: Json) -> Entry:
        fillings.append(value.text)
        return {"": 0}

    encoder = json.JSONEncoder(
        separators=(",", ":"), allow_nan=False, check_circular=False, default=leave_gap
    )
    text = encoder.encode({"format": FORMAT, "build": settings.build, **fields})
    if not fillings:
        return text
    return "".join(chain(*zip(text.split(_GAP), [*fillings, ""], strict=True)))
