"""Measures how much of FP32's answers another setting keeps.

A near tie that turns, or a score that crosses its threshold by a hair, counts for little.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from closeup import Classification, DetectedObject, Result
from closeup.accuracy.check.plain_detector import iou
from closeup.accuracy.check.tallies import SAME_BOX_IOU
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.detector_plan import DetectorPlan


class Loss(NamedTuple):
    """How much is lost of one answer, and how much that answer counts."""

    lost: float
    weight: float


def kept(losses: Iterable[Loss]) -> float:
    lost, weight = np.sum([(0, 0), *losses], axis=0)
    return float(max(1 - lost / weight, 0)) if weight else 1


def objects_of(result: Result, part: str | None) -> list[DetectedObject]:
    if part is None:
        return result.objects
    return [each for owner in result.objects for each in owner.parts.get(part, [])]


def of_objects(
    plan: DetectorPlan, plain: list[DetectedObject], other: list[DetectedObject]
) -> Iterator[Loss]:
    """Compares two lists of objects. One that only one has loses the score that the other lacks."""

    def is_reported(found: DetectedObject) -> bool:
        least = plan.class_min_scores.get(found.class_id, plan.min_score)
        return found.class_id >= 0 and found.score >= least

    for own, others in ((plain, other), (other, plain)):
        for each in filter(is_reported, own):
            twins = [x for x in others if x.class_id == each.class_id]
            twins = [x for x in twins if iou(x.box, each.box) >= SAME_BOX_IOU]
            given = max((x.score for x in twins), default=0)
            yield Loss(0 if any(map(is_reported, twins)) else each.score - given, each.score)


def of_answers(
    name: str, plan: ClassifierPlan, plain: DetectedObject, other: DetectedObject
) -> Loss:
    """Compares two answers for one object, whose classes are ranked whatever their scores."""
    if plan.head == "features":
        a, b = np.array(plain.features[name]), np.array(other.features[name])
        return Loss(1 - a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12), 1)
    ranked = plain.classifications[name], other.classifications[name]
    if plan.head == "text":
        texts = ([x.label for x in each if x.score >= plan.min_score] for each in ranked)
        return Loss(next(texts) != next(texts), 1)
    return _of_classes(plan, *ranked)


def _of_classes(
    plan: ClassifierPlan, plain: list[Classification], other: list[Classification]
) -> Loss:
    """Compares two rankings. If FP32's scores are probabilities, it gives the accuracy lost."""
    scores = [{x.class_id: x.score for x in each} for each in (plain, other)]
    reported = [
        {x.class_id for x in each[: plan.top_k] if x.score >= plan.min_score}
        for each in (plain, other)
    ]
    weight = sum(scores[0][x] for x in reported[0])
    if plan.min_score or len(reported[0]) != len(reported[1]):
        differences = (scores[0].get(x, 0) - scores[1].get(x, 0) for x in reported[0] ^ reported[1])
        return Loss(lost := sum(map(abs, differences)), max(weight, lost))
    return Loss(weight - sum(scores[0].get(x, 0) for x in reported[1]), weight)
