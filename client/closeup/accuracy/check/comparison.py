"""Compares the server with the plain loop, one photo after another.

Each plain stage starts from what the server made of the stage before. So a fault shows in the
stage that has it, and rounding in one stage doesn't loosen the limits of the next.
"""

from pathlib import Path

from closeup import DetectedObject, InvalidRequestError, Result
from closeup._images import rgb_pixels
from closeup._jobs import sending
from closeup._jobs.inner_models import InnerModels
from closeup.accuracy.check import tallies
from closeup.accuracy.check.classifier_comparison import ClassifierComparison
from closeup.accuracy.check.detector_comparison import DetectorComparison, PartComparison
from closeup.accuracy.check.mirror_test import MirrorTest
from closeup.accuracy.check.plain_detector import PlainObject, iou
from closeup.accuracy.check.report import Row, Share
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.models import Role
from closeup_runtime.runners import inputs
from closeup_runtime.tensors import Array
from closeup_runtime.uploads import images
from closeup_server.plan.cascade_plan import Plan


class Comparison:
    def __init__(self, plan: Plan, inner: InnerModels) -> None:
        self._plan, self._inner, self._reader = plan, inner, images.Reader(plan.limits)
        self._preprocess = inner.models.name(Role.PREPROCESS)
        allowed = tallies.tolerances_for(inner.config(self._preprocess))
        self._decoding = tallies.PixelTally(*allowed.decoding)
        self._whole_photo = tallies.RouteTally()
        self._detector = plan.detector and DetectorComparison(plan.detector, plan.tiles, inner)
        self._parts = [PartComparison(*each, inner) for each in plan.parts.items()]
        self.classifiers = [ClassifierComparison(name, plan, inner) for name in plan.classifiers]
        self.mirror_test, self._same_objects = MirrorTest(plan), Share()

    def add(self, path: Path, result: Result) -> None:
        try:
            photo, rgb = self._reader.for_dali(path.read_bytes()), rgb_pixels(path)
        except (InvalidRequestError, RequestError, OSError) as error:
            sending.leave_out(path, error)
            return
        detector = self._detector
        placement = detector.placement(photo.size_hw) if detector else inputs.NO_DETECTOR
        sent = inputs.for_preprocess(photo.file, placement)
        image, tensor, *_ = self._inner.infer(self._preprocess, sent)
        self._decoding.add(image, rgb)
        detected = [each for each in result.objects if each.class_id != NO_CLASS]
        if self._plan.takes_the_photo or len(detected) < len(result.objects):
            wholes = [each.box for each in result.objects if each.class_id == NO_CLASS]
            is_due = self._plan.takes_the_photo and not detected
            self._whole_photo.add(wholes, [(0, 0, *image.shape[1::-1])] * is_due)
        floor = tallies.floor(detected, result.truncated)
        if detector:
            detector.add(image, tensor, detected, floor)
            alone = [each for each in detector.detect(rgb) if each.score >= floor]
            self._end_to_end(rgb, detected, alone)
        for part in self._parts:
            part.add(image, result)
        for classifier in self.classifiers:
            classifier.add(image, result.objects)
        self.mirror_test.add(rgb, result)

    def rows(self) -> dict[str, Row]:
        rows = {"decoding": self._decoding.row()}
        if self._plan.takes_the_photo or self._whole_photo.compared:
            rows["whole photo"] = self._whole_photo.row()
        rows |= self._detector.rows() if self._detector else {}
        for own in [x.rows() for x in self._parts] + [x.rows() for x in self.classifiers]:
            rows |= own
        return rows | self.mirror_test.rows()

    def shares(self) -> dict[str, Share]:
        by_classifier = {f"same top class in {x.name}": x.same_top_class for x in self.classifiers}
        return {"same objects": self._same_objects, **by_classifier}

    def _end_to_end(
        self, rgb: Array, served: list[DetectedObject], free: list[PlainObject]
    ) -> None:
        """Pairs the served objects with those that the plain loop has found on its own."""
        self._same_objects.total += max(len(free), len(served))
        for number, each in enumerate(served):
            twins = (x for x in free if iou(x.box, each.box) >= tallies.SAME_BOX_IOU)
            if twin := next((x for x in twins if x.label == each.label), None):
                free.remove(twin)
                self._same_objects.same += 1
                for classifier in self.classifiers if number < tallies.MOST_OF_A_PHOTO else []:
                    classifier.add_end_to_end(rgb, each, twin)
