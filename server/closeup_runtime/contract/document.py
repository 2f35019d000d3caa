"""The public result documents. docs/api.md describes them."""

import json
from dataclasses import dataclass, field

import numpy as np

from closeup_runtime.cascade.routing import NO_CLASS
from closeup_runtime.contract.parameters import Ranking
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array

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


def rank(scores: Array, labels: list[str], ranking: Ranking) -> list[Entry]:
    """A classifier's best classes for one crop, best first."""
    # Sorting 1,000 scores would be a sixth of this model's work on a crop.
    order = [scores.argmax()] if ranking.top_k == 1 else np.argsort(-scores, kind="stable")
    best = map(int, order[: ranking.top_k])
    return [
        _entry(labels, index, scores[index]) for index in best if scores[index] >= ranking.min_score
    ]


def features(values: Array) -> list[float]:
    """To FP32's own precision, rather than with the 17 digits of a Python float."""
    return [float(f"{value:.7g}") for value in values.tolist()]


def write(
    settings: Settings, height: int, width: int, detections: list[Detection], truncated: bool
) -> str:
    objects = [
        {
            "box": each.box_xyxy,
            **_entry(settings.labels, each.class_id, each.score),
            **each.answers.fields(),
        }
        for each in detections
    ]
    return _text(settings, width=width, height=height, truncated=truncated, objects=objects)


def write_crops(settings: Settings, answers: list[Answers]) -> str:
    return _text(settings, crops=[each.fields() for each in answers])


def describe(settings: Settings) -> str:
    def names(class_ids: list[int] | None) -> list[str] | None:
        return None if class_ids is None else [settings.labels[each] for each in class_ids]

    classifiers = {
        name: {
            "labels": each.labels,
            "classes": names(each.route.class_ids),
            "top_k": each.top_k,
            "min_score": each.min_score,
        }
        for name, each in settings.classifiers.items()
    }
    return _text(settings, name=settings.name, labels=settings.labels, classifiers=classifiers)


def count_objects(text: bytes) -> int:
    """Without parsing it. No label or classifier's name can come out as this."""
    return text.count(b',"classifications":{')


def _text(settings: Settings, **fields: object) -> str:
    document = {"format": FORMAT, "build": settings.build, **fields}
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _entry(labels: list[str], class_id: int, score: float) -> Entry:
    label = "" if class_id == NO_CLASS else labels[class_id]
    return {"label": label, "class_id": class_id, "score": round(float(score), 4)}
