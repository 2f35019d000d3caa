"""A result as the supervision library holds one."""

from typing import Any

import numpy as np

from closeup._errors import CloseupError
from closeup._masks import Mask
from closeup._objects import Classification, DetectedObject
from closeup._types import Array

try:
    import supervision
except ModuleNotFoundError as error:
    raise CloseupError("to_supervision() needs `pip install supervision`.") from error

# Beyond so many bytes, the masks stay compressed.
_MOST_MASK_PIXELS = 1 << 28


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
    if objects and all(each.angle is not None for each in objects):
        # supervision's key for oriented boxes.
        converted["xyxyxyxy"] = np.array([[x[:2] for x in each.points] for each in objects], "f")
    if (masks := [each.mask for each in objects if each.mask]) and len(masks) == len(objects):
        converted.mask = _stacked(masks, xyxy)
    return converted


def _stacked(masks: list[Mask], xyxy: Array) -> Any:
    """An array with a whole photo for each mask, or if that is too large, a CompactMask."""
    height, width = size = masks[0].size
    compact = getattr(getattr(supervision, "CompactMask", None), "from_coco_rle", None)
    if compact and len(masks) * height * width > _MOST_MASK_PIXELS:
        return compact([each.to_dict() for each in masks], xyxy, size)
    stacked = np.zeros((len(masks), *size), bool)
    for layer, mask in zip(stacked, masks, strict=True):
        layer[:] = mask.to_array()
    return stacked


def _best_by_name(found: DetectedObject) -> dict[str, Classification | DetectedObject | None]:
    """The best answer of each classifier, of each part, and of that part's classifiers."""
    best: dict[str, Classification | DetectedObject | None] = {
        name: ranked[0] if ranked else None for name, ranked in found.classifications.items()
    }
    for name, parts in found.parts.items():
        best |= {name: parts[0], **_best_by_name(parts[0])} if parts else {name: None}
    return best
