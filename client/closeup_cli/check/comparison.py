"""One photo after another through both sides.

Each plain stage starts from what the server made of the stage before. So a fault shows in the
stage that has it, and rounding in one stage doesn't loosen the limits of the next.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from closeup import DetectedObject, Result
from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check import tallies
from closeup_cli.check.plain_classifier import PlainClassifier
from closeup_cli.check.plain_detector import Found, PlainDetector, overlap
from closeup_cli.check.plain_pixels import Edges
from closeup_cli.check.sheet import Sheet
from closeup_cli.check.tallies import Row
from closeup_cli.inner_models import InnerModels
from closeup_runtime.cascade import frames, routes, windows
from closeup_runtime.models import Role
from closeup_runtime.tensors import Array, Tensors
from closeup_runtime.uploads.images import Photo
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.classifier_plan import ClassifierPlan

_MOST_CROPS_OF_A_PHOTO = 16


@dataclass
class Share:
    same: int = 0
    total: int = 0


class Comparison:
    def __init__(self, plan: Plan, inner: InnerModels) -> None:
        self._plan, self._inner = plan.detector_for("check"), inner
        self._plain = PlainDetector(self._plan)
        (first, *_) = inner.models.names(Role.DETECTOR_NETWORK, Role.DETECTOR)
        is_trimmed = -1 in inner.config(first).input[0].dims and self._plan.trims_padding
        self._fitting = self._plan.fitting(
            self._plan.source.family.size_step if is_trimmed else None
        )
        allowed = tallies.tolerances_for(inner.config(first))
        self._decoding, self._input = tallies.Pixels(*allowed.decoding), tallies.Pixels()
        self._objects = tallies.Objects(allowed.score)
        self.classifiers = [ClassifierComparison(*each, inner) for each in plan.classifiers.items()]
        # With the plain loop on its own from the file on, rounding and all.
        self.same_objects = Share()

    def add(self, photo: Photo, rgb: Array, result: Result) -> None:
        placement = windows.placement(windows.onto_all(photo.size_hw, self._fitting), self._fitting)
        image, tensor, *_ = self._inner.infer(
            self._inner.models.name(Role.PREPROCESS), frames.for_preprocess(photo.file, placement)
        )
        self._decoding.add(image, rgb)
        self._detection(image, tensor, result)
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
        found = self._plain.detect(tensor, pixels.size_of(image), self._objects.tolerance)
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
        is_wide = plan.resize.antialiases
        self._crops = tallies.Pixels(most_mean=2, most_off=0.1) if is_wide else tallies.Pixels()
        allowed = tallies.tolerances_for(inner.config(inner.models.name(Role.NETWORK, name)))
        self._values = tallies.Values(plan.execution.precision == "fp32", allowed.value)
        self.same_top_class = Share()
        self.sheet = Sheet()

    def add(self, image: Array, objects: list[DetectedObject]) -> None:
        route, ran = self._plan.route, []
        for each in objects:
            left, top, right, bottom = edges = self._plain.edges(image, each.box)
            expected = "ran" if min(right - left, bottom - top) >= route.min_size else "too_small"
            if route.class_ids is not None and each.class_id not in route.class_ids:
                expected = "not routed"
            answers = each.features if self._plan.labels is None else each.classifications
            served = "ran" if self.name in answers else each.skipped.get(self.name, "not routed")
            self._routes.add(served, expected)
            if served == expected == "ran":
                ran.append((each, edges))
        for each, edges in ran[:_MOST_CROPS_OF_A_PHOTO]:
            self._classification(image, each, edges)

    def add_end_to_end(self, rgb: Array, served: DetectedObject, plain: Found) -> None:
        if ranked := served.classifications.get(self.name):
            values = self._plain.values(self._plain.resize(rgb, self._plain.edges(rgb, plain.box)))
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

    def _classification(self, image: Array, found: DetectedObject, edges: Edges) -> None:
        model = self._inner.models.name(Role.CROP, self.name)
        if "CROP" in self._inner.inputs(model):
            # A repository of the first release takes each crop cut out.
            left, top, right, bottom = edges
            image, edges = image[top:bottom, left:right], (0, 0, right - left, bottom - top)
            ways: list[Tensors] = [{"CROP": image[None]}]
        else:
            ways = self._ways_to_send(image, found)
        for inputs in ways:
            (tensor,) = self._inner.infer(model, inputs)
            seen = pixels.as_rgb(tensor, self._plan.normalisation)
            expected = self._expected(image, edges, seen)
            values = self._plain.values(tensor if seen.shape == expected.shape else expected)
            difference = self._difference(found, values)
            if difference <= self._values.tolerance or not self._values.is_exact:
                break
        self._crops.add(seen, expected)
        scale = 1 if self._plan.labels is None else max(values.max(), self._plan.min_score)
        self._values.add(difference, float(scale))
        self.sheet.add(seen, found.label, found.classifications.get(self.name, []))

    def _ways_to_send(self, image: Array, found: DetectedObject) -> list[Tensors]:
        """The front door sends a part of the frame or all of it. A few pixels then round otherwise,
        which a dynamically quantised network magnifies."""
        fitting, frame = self._plan.fitting, image[None]
        part = routes.part_of(self._plan.route, found.box, pixels.size_of(image)) or (0, 0, 1, 1)
        planned = [windows.onto(part, fitting)]
        # With the blanks in any case, for a server that pads although the configuration doesn't.
        padding = replace(fitting, fit="pad")
        cut_down = cast(Tensors, frames.for_stage(frames.Frame(frame), planned, padding))
        return [cut_down, {"FRAME": frame, **frames.describing(planned, padding)}]

    def _expected(self, image: Array, edges: Edges, seen: Array) -> Array:
        expected = self._plain.resize(image, edges)
        if self._plan.resize.interpolation == "nearest" and seen.shape == expected.shape:
            # Halfway between two pixels, either is right.
            for lean in ((-1, -1), (-1, 1), (1, -1)):
                other = self._plain.resize(image, edges, lean)
                expected = np.where(np.abs(seen.astype(float) - other) < 1, other, expected)
        return expected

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
