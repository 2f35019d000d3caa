"""A result as the supervision library holds one."""

import numpy as np

from closeup._errors import CloseupError
from closeup._objects import DetectedObject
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
    for name in dict.fromkeys(name for each in objects for name in each.classifications):
        ranked = [each.classifications.get(name) for each in objects]
        converted[f"{name}.label"] = np.array([x[0].label if x else "" for x in ranked], str)
        best = [x[0].score if x else np.nan for x in ranked]
        converted[f"{name}.score"] = np.array(best, np.float32)
    return converted
