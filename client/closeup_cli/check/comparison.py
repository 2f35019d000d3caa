"""One photo after another through both sides.

Each plain stage starts from what the server made of the stage before. So a fault shows in the
stage that has it, and rounding in one stage doesn't loosen the limits of the next.
"""

from dataclasses import dataclass

import numpy as np

from closeup import DetectedObject, Result
from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check import tallies
from closeup_cli.check.plain_networks import Found, PlainClassifier, PlainDetector, overlap
from closeup_cli.check.sheet import Sheet
from closeup_cli.check.tallies import Row
from closeup_cli.inner_models import InnerModels
from closeup_runtime.tensors import Array
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.classifier_plan import ClassifierPlan

_MOST_CROPS_OF_A_PHOTO = 16


@dataclass
class Share:
    same: int = 0
    total: int = 0


class Comparison:
    def __init__(self, plan: Plan, inner: InnerModels) -> None:
        self._plan, self._inner = plan.detector, inner
        self._plain = PlainDetector(plan.detector)
        self._decoding, self._input = tallies.Pixels(), tallies.Pixels()
        self._objects = tallies.Objects()
        self.classifiers = [ClassifierComparison(*each, inner) for each in plan.classifiers.items()]
        # With the plain loop on its own from the file on, rounding and all.
        self.same_objects = Share()

    def add(self, file: bytes, rgb: Array, result: Result) -> None:
        served = self._inner.infer("preprocess", "ENCODED", np.frombuffer(file, np.uint8))
        image = served["IMAGE"]
        self._decoding.add(image, rgb)
        self._detection(image, served["TENSOR"], result)
        for classifier in self.classifiers:
            classifier.add(image, result.objects)
        self._end_to_end(rgb, result)

    def rows(self) -> dict[str, Row]:
        rows = {
            "decoding": self._decoding.row(),
            "detector's input": self._input.row(),
            "boxes": self._objects.row(),
        }
        for each in self.classifiers:
            rows |= each.rows()
        return rows

    def _detection(self, image: Array, tensor: Array, result: Result) -> None:
        seen = pixels.as_rgb(tensor, self._plan.source.family.normalisation)
        canvas = self._plain.letterbox(image)
        _, _, height, width = self._plain.placement(pixels.size_of(image))
        if self._plan.trims_padding:
            canvas = canvas[: max(seen.shape[0], height), : max(seen.shape[1], width)]
        self._input.add(seen, canvas)
        # A tensor of another size has just been counted as wrong, and can't go on.
        tensor = tensor if seen.shape == canvas.shape else self._plain.letterbox(image)
        found = self._plain.detect(tensor, pixels.size_of(image), tallies.SCORE_TOLERANCE)
        self._objects.add(result.objects, found, height / image.shape[0], _floor(result))

    def _end_to_end(self, rgb: Array, result: Result) -> None:
        found = self._plain.detect(self._plain.letterbox(rgb), pixels.size_of(rgb))
        served, free = result.objects, [each for each in found if each.score >= _floor(result)]
        self.same_objects.total += max(len(free), len(served))
        for number, each in enumerate(served):
            twins = (x for x in free if x.label == each.label)
            twin = next(
                (x for x in twins if overlap(x.box, each.box) >= tallies.SAME_BOX_IOU), None
            )
            if twin:
                free.remove(twin)
                self.same_objects.same += 1
                for classifier in self.classifiers if number < _MOST_CROPS_OF_A_PHOTO else []:
                    classifier.add_end_to_end(rgb, each, twin)


def _floor(result: Result) -> float:
    """The score below which a cap has dropped objects."""
    return result.objects[-1].score if result.truncated and result.objects else 0


class ClassifierComparison:
    def __init__(self, name: str, plan: ClassifierPlan, inner: InnerModels) -> None:
        self.name, self._plan, self._inner = name, plan, inner
        self._plain = PlainClassifier(plan)
        self._routes = tallies.Routes()
        # DALI and Pillow differ in how a wide filter meets the border, and in when they clip.
        is_wide = plan.resize.interpolation not in ("linear", "nearest")
        self._crops = tallies.Pixels(most_mean=2, most_off=0.1) if is_wide else tallies.Pixels()
        self._values = tallies.Values(is_exact=plan.execution.precision == "fp32")
        self.same_top_class = Share()
        self.sheet = Sheet()

    def add(self, image: Array, objects: list[DetectedObject]) -> None:
        route, ran = self._plan.route, []
        for each in objects:
            crop = self._plain.cut(image, each.box)
            expected = "ran" if min(crop.shape[:2]) >= route.min_size else "too_small"
            if route.class_ids is not None and each.class_id not in route.class_ids:
                expected = "not routed"
            answers = each.features if self._plan.labels is None else each.classifications
            served = "ran" if self.name in answers else each.skipped.get(self.name, "not routed")
            self._routes.add(served, expected)
            if served == expected == "ran":
                ran.append((each, crop))
        for each, crop in ran[:_MOST_CROPS_OF_A_PHOTO]:
            self._classification(each, crop)

    def add_end_to_end(self, rgb: Array, served: DetectedObject, plain: Found) -> None:
        if ranked := served.classifications.get(self.name):
            values = self._plain.values(self._plain.resize(self._plain.cut(rgb, plain.box)))
            self.same_top_class.total += 1
            self.same_top_class.same += int(values.argmax() == ranked[0].class_id)

    def rows(self) -> dict[str, Row]:
        values = "features" if self._plan.labels is None else "scores"
        rows = {
            "routing": self._routes.row(),
            "crops": self._crops.row(),
            values: self._values.row(),
        }
        return {f"{self.name}: {stage}": row for stage, row in rows.items()}

    def _classification(self, found: DetectedObject, crop: Array) -> None:
        tensor = self._inner.infer(f"crop_{self.name}", "CROP", crop)["TENSOR"]
        seen, expected = pixels.as_rgb(tensor, self._plan.normalisation), self._plain.resize(crop)
        if self._plan.resize.interpolation == "nearest" and seen.shape == expected.shape:
            # Halfway between two pixels, either is right.
            for lean in ((-1, -1), (-1, 1), (1, -1)):
                other = self._plain.resize(crop, lean)
                expected = np.where(np.abs(seen.astype(float) - other) < 1, other, expected)
        self._crops.add(seen, expected)
        values = self._plain.values(tensor if seen.shape == expected.shape else expected)
        scale = 1 if self._plan.labels is None else max(values.max(), self._plan.min_score)
        self._values.add(self._difference(found, values), float(scale))
        self.sheet.add(seen, found.label, found.classifications.get(self.name, []))

    def _difference(self, found: DetectedObject, plain: Array) -> float:
        plan = self._plan
        if plan.labels is None:
            served = found.features[self.name]
            if len(served) != len(plain):
                return 1
            return float(np.abs(served - plain).max() / np.abs(plain).max().clip(1e-6))

        ranked = found.classifications[self.name]
        names = dict(enumerate(plan.labels))
        if len(ranked) > plan.top_k or any(names.get(x.class_id) != x.label for x in ranked):
            return 1
        wrong = [abs(each.score - plain[each.class_id]) for each in ranked]
        # By how much the best class that was left out should have been in.
        bar = ranked[-1].score if len(ranked) == plan.top_k else plan.min_score
        left_out = np.delete(plain, [each.class_id for each in ranked])
        return float(max([*wrong, left_out.max(initial=bar) - bar]))
