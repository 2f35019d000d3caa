"""A result as the supervision library holds one."""

import numpy as np

from closeup._errors import CloseupError
from closeup._results import Result

try:
    import supervision
except ModuleNotFoundError as error:
    raise CloseupError("to_supervision() needs `pip install supervision`.") from error


def detections(result: Result) -> supervision.Detections:
    converted = supervision.Detections(
        xyxy=result.xyxy, confidence=result.scores, class_id=result.class_ids
    )
    converted["class_name"] = np.array(result.labels, str)
    for name in dict.fromkeys(name for each in result.objects for name in each.classifications):
        ranked = [each.classifications.get(name) for each in result.objects]
        converted[f"{name}.label"] = np.array([x[0].label if x else "" for x in ranked], str)
        scores = [x[0].score if x else np.nan for x in ranked]
        converted[f"{name}.score"] = np.array(scores, np.float32)
    return converted
