"""The public result documents. docs/api.md describes them."""

import json
from dataclasses import dataclass, field

from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.settings import Settings, Size

FORMAT = 1

Entry = dict[str, object]


@dataclass
class Answers:
    """What the classifiers made of one object, by their names."""

    classifications: dict[str, list[Entry]] = field(default_factory=dict)
    features: dict[str, list[float]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def fields(self) -> Entry:
        return {key: each for key, each in vars(self).items() if each or key == "classifications"}


@dataclass
class Detection:
    box_xyxy: list[float]
    class_id: int
    score: float
    answers: Answers = field(default_factory=Answers)


@dataclass
class Findings:
    """All that is known of one photo."""

    size_hw: Size
    objects: list[Detection]
    truncated: bool


def entry(labels: list[str], class_id: int, score: float) -> Entry:
    label = "" if class_id == NO_CLASS else labels[class_id]
    return {"label": label, "class_id": class_id, "score": round(float(score), 4)}


def write(settings: Settings, findings: Findings) -> str:
    objects = [
        {
            "box": each.box_xyxy,
            **entry(settings.detector.labels, each.class_id, each.score),
            **each.answers.fields(),
        }
        for each in findings.objects
    ]
    (height, width), truncated = findings.size_hw, findings.truncated
    return _text(settings, width=width, height=height, truncated=truncated, objects=objects)


def write_crops(settings: Settings, answers: list[Answers]) -> str:
    return _text(settings, crops=[each.fields() for each in answers])


def describe(settings: Settings) -> str:
    labels = settings.detector.labels

    def names(class_ids: list[int] | None) -> list[str] | None:
        return None if class_ids is None else [labels[each] for each in class_ids]

    classifiers = {
        name: {
            "labels": each.labels,
            "classes": names(each.route.class_ids),
            "top_k": each.top_k,
            "min_score": each.min_score,
        }
        for name, each in settings.classifiers.items()
    }
    return _text(settings, name=settings.name, labels=labels, classifiers=classifiers)


def _text(settings: Settings, **fields: object) -> str:
    document = {"format": FORMAT, "build": settings.build, **fields}
    return json.dumps(document, separators=(",", ":"), allow_nan=False)
