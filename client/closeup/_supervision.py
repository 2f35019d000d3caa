"""A result as the supervision library holds one."""

import numpy as np

from closeup._errors import CloseupError
from closeup._objects import Classification, DetectedObject
from closeup._types import Array

try:
    import supervision
except ModuleNotFoundError as error:
    raise CloseupError("to_supervision() needs `pip install supervision`.") from error


def detections(
    objects: list[DetectedObject], xyxy: Array, scores: Array, class_ids: Array
) -> supervision.Detections:
    converted = supervision.Detections(xyxy=xyxy, confidence=scores, class_id=class_ids)
    converted["class_name"] = np.array([each.label for each in objects], str)
    bests = list(map(_best_by_name, objects))
    for name in dict.fromkeys(name for each in bests for name in each):
        column = [each.get(name) for each in bests]
        converted[f"{name}.label"] = np.array([x.label if x else "" for x in column], str)
        converted[f"{name}.score"] = np.array([x.score if x else np.nan for x in column], "f")
    if objects and all(each.points for each in objects):
        converted["points"] = np.array([each.points for each in objects], np.float32)
    return converted


def _best_by_name(found: DetectedObject) -> dict[str, Classification | DetectedObject | None]:
    """The best answer of each classifier, of each part, and of that part's classifiers."""
    best: dict[str, Classification | DetectedObject | None] = {
        name: ranked[0] if ranked else None for name, ranked in found.classifications.items()
    }
    for name, parts in found.parts.items():
        best |= {name: parts[0], **_best_by_name(parts[0])} if parts else {name: None}
    return best
