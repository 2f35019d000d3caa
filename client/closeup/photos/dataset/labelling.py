"""Chooses a data set's classes from the cascade, and its annotations from a result."""

import math
from collections.abc import Iterator
from dataclasses import replace

from closeup import CloseupError, DetectedObject, Result
from closeup._jobs.servers import Session
from closeup._outputs import labels
from closeup.photos.dataset import outlines
from closeup.photos.dataset.samples import Annotation, Schema
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.contract.values import folded

# Without its box, an object that the classifier is unsure of would be learnt as background.
NO_ANSWER = "(none)"
# Below this, Ultralytics too takes a point for hidden.
_LEAST_POINT_SCORE = 0.5


class Labeller:
    """Turns results into annotations. `by` names a classifier or a part, and None the detector."""

    def __init__(self, session: Session, by: str | None) -> None:
        _require_choice(session, by)
        cascade, parameters = session.cascade, session.parameters
        self._classifier = by if by in cascade.classifiers else None
        self._part = cascade.classifiers[self._classifier].part if self._classifier else by
        detector = cascade.parts[self._part] if self._part else cascade

        classes = detector.labels
        if self._classifier:
            classes = [*(cascade.classifiers[self._classifier].labels or ()), NO_ANSWER]
        elif not self._part and (asked := {folded(x) for x in parameters.get("classes", ())}):
            classes = [each for each in classes if folded(each) in asked]
        classes = list(dict.fromkeys(classes))

        if detector.rotated:
            self.schema = Schema(classes, "rotated boxes")
        elif detector.masks and parameters.get("masks", True):
            outlines.require_shapely()
            self.schema = Schema(classes, "masks")
        else:
            self.schema = Schema(classes, "poses" if detector.points else "boxes", detector.points)

    def annotations(self, result: Result) -> list[Annotation]:
        return [self._annotation(found, result) for found in self._objects(result)]

    def _objects(self, result: Result) -> Iterator[DetectedObject]:
        for _, part, found in labels.with_parts(result.objects):
            applies = self._classifier in (None, *found.classifications, *found.skipped)
            # The whole photo that `if_empty` gives is no object.
            if part == self._part and applies and found.class_id != NO_CLASS:
                yield found

    def _annotation(self, found: DetectedObject, result: Result) -> Annotation:
        x1, y1, x2, y2 = found.box
        label = labels.of_object(found, self._classifier) or NO_ANSWER
        plain = Annotation(
            label=label, score=found.score, box=found.box, area=(x2 - x1) * (y2 - y1)
        )
        # For an empty mask or the caller's own box, since a trainer refuses a mix of shapes.
        upright = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
        match self.schema.shape:
            case "rotated boxes":
                a, b, c, d = [point[:2] for point in found.points] or upright
                return replace(plain, corners=[a, b, c, d], area=math.dist(a, b) * math.dist(b, c))
            case "masks" if found.mask and (area := found.mask.area):
                polygons = outlines.trace(found.mask, found.box) or [upright]
                return replace(plain, polygons=polygons, area=area)
            case "masks":
                return replace(plain, polygons=[upright])
            case "poses":
                points = [
                    (x, y) if score >= _LEAST_POINT_SCORE and _shows(result, x, y) else None
                    for x, y, score in found.points
                ]
                return replace(plain, points=points or [None] * self.schema.points)
        return plain


def _shows(result: Result, x: float, y: float) -> bool:
    return 0 <= x <= result.width and 0 <= y <= result.height


def _require_choice(session: Session, by: str | None) -> None:
    cascade = session.cascade
    if cascade.min_score is None:
        raise CloseupError("--dataset needs a detector, and this cascade has none.")
    stages = [*cascade.classifiers, *cascade.parts]
    asked = set(map(folded, session.parameters.get("classifiers", stages)))
    running = {x: y for x, y in cascade.classifiers.items() if folded(x) in asked}
    seen = {each.part for each in running.values()}
    names = [name for name, each in running.items() if each.output == "classes"]
    names += [name for name in cascade.parts if folded(name) in asked or name in seen]
    if by is not None and by not in names:
        raise CloseupError(
            "--dataset-by must be a part, or a classifier that gives classes. "
            f"This job runs: {', '.join(names) or 'none'}."
        )
