"""The public result document. docs/api.md describes it."""

import json
from dataclasses import dataclass, field

import numpy as np

from closeup_runtime.parameters import Ranking
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array

FORMAT = 1

Entry = dict[str, object]


@dataclass
class Detection:
    box_xyxy: list[float]
    class_id: int
    score: float
    classifications: dict[str, list[Entry]] = field(default_factory=dict)
    features: dict[str, list[float]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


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
            "classifications": each.classifications,
            **({"features": each.features} if each.features else {}),
            **({"skipped": each.skipped} if each.skipped else {}),
        }
        for each in detections
    ]
    document = {
        "format": FORMAT,
        "build": settings.build,
        "width": width,
        "height": height,
        "truncated": truncated,
        "objects": objects,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _entry(labels: list[str], class_id: int, score: float) -> Entry:
    return {"label": labels[class_id], "class_id": class_id, "score": round(float(score), 4)}
