"""Compares one served classifier with the plain one."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from closeup import Classification, DetectedObject
from closeup._jobs.inner_models import InnerModels
from closeup.accuracy.check import plain_crops, plain_routes, plain_shapes, tallies
from closeup.accuracy.check import plain_pixels as pixels
from closeup.accuracy.check.plain_classifier import PlainClassifier
from closeup.accuracy.check.plain_crops import MaskAt, Patch
from closeup.accuracy.check.plain_detector import PlainObject
from closeup.accuracy.check.plain_pixels import Edges
from closeup.accuracy.check.report import Row, Share
from closeup.accuracy.check.sheet import ContactSheet
from closeup_runtime.cascade import routes, windows
from closeup_runtime.cascade.windows import Windows
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.models import Role
from closeup_runtime.runners import ensemble, inputs
from closeup_runtime.tensors import Array, Tensors
from closeup_server.plan.cascade_plan import Plan


class ClassifierComparison:
    def __init__(self, name: str, cascade: Plan, inner: InnerModels) -> None:
        plan = cascade.classifiers[name]
        self.name, self._plan, self._inner, learned = name, plan, inner, None
        if plan.examples:
            # This imports DALI, which no other check should wait for.
            from closeup_server.build import examples

            learned = examples.in_fp32(cascade, name, plan.examples)
        is_alone = bool(plan.route.part and cascade.parts[plan.route.part].max_objects == 1)
        self._plain = PlainClassifier(plan, learned, is_alone)
        self._routes = tallies.RouteTally()
        self._crops = tallies.for_crops(plan.resize.antialiases)
        allowed = tallies.tolerances_for(inner.config(inner.models.name(Role.NETWORK, name)))
        self._values = tallies.ValueTally(plan.execution.precision == "fp32", allowed.value)
        self.same_top_class = Share()
        self.sheet = ContactSheet()

    def add(self, image: Array, objects: list[DetectedObject]) -> None:
        route, needs_masks = self._plan.route, self._plan.resize.fills_background
        ran = plain_routes.compare(self._routes, self.name, route, image, objects, needs_masks)
        for each, edges in ran[: tallies.MOST_OF_A_PHOTO]:
            self._compare_object(image, each, edges)

    def add_end_to_end(self, rgb: Array, served: DetectedObject, plain: PlainObject) -> None:
        if ranked := served.classifications.get(self.name):
            edges = plain_routes.edges(self._plan.route, rgb, plain.box)
            patch = plain_crops.patch_of(self._plan, edges, plain.points)
            cut = partial(plain_crops.picture, self._plan, rgb)
            self.same_top_class.total += 1
            mask_at = partial(plain.mask.at, box=plain.box) if plain.mask else None
            kept = plain_crops.on_the_object(self._plan, patch, mask_at)
            label, score = self._plain.best(patch, self._filled(cut(patch), kept), cut)
            self.same_top_class.same += score > 0 and label == ranked[0].label

    def rows(self) -> dict[str, Row]:
        values = "scores" if self._plan.head == "classes" else self._plan.head
        rows = self._routes.row(), self._crops.row(), self._values.row()
        stages = (f"{self.name}: {stage}" for stage in ("routing", "crops", values))
        return dict(zip(stages, rows, strict=True))

    def _compare_object(self, image: Array, found: DetectedObject, edges: Edges) -> None:
        plan, window = self._plan, self._served_window(image, found)
        patch = plain_crops.patch_of(plan, edges, found.points)
        mask_at = partial(plain_shapes.served_mask_at, found.mask) if found.mask else None
        for sends_all in [True] if self._inner.is_fused else [False, True]:
            tensor, seen, expected = self._cut(image, window, patch, sends_all, mask_at)
            if plan.head == "text":
                cut = partial(self._cut_row, image, sends_all)
                text, top = self._plain.best(patch, tensor, cut)
                difference = self._difference_in_text(found.classifications[self.name], text, top)
            else:
                values = self._plain.values(tensor)
                difference, top = self._difference(found, values), float(values.max())
            if difference <= self._values.tolerance or not self._values.is_exact:
                break
        self._crops.add(seen, expected)
        self._values.add(difference, 1 if plan.labels is None else max(top, plan.min_score))
        self.sheet.add(seen, found.label, found.classifications.get(self.name, []))

    def _served_window(self, image: Array, found: DetectedObject) -> Windows:
        fitting = replace(self._plan.fitting, fills_background=False)
        own = Detection(list(found.box), found.class_id, 1, list(map(list, found.points)))
        # As if it were the main detector's, whichever part it belongs to.
        route = replace(self._plan.route, part=None)
        photo = Findings(pixels.size_of(image), [own], False)
        planned = routes.views("", route, fitting, [photo]).windows
        return planned or windows.onto((0, 0, 1, 1), fitting)

    def _cut_row(self, image: Array, sends_all: bool, patch: Patch) -> Array:
        """Has the server cut a row of text that the plain loop has found and placed."""
        top, left, height, width = plain_crops.place_of(self._plan, patch)
        to_fractions = np.linalg.inv([[width, 0, left], [0, height, top], [0, 0, 1]])
        fields = patch.matrix @ to_fractions, (height, width), (top, left)
        window = Windows(*(np.array([each]) for each in fields))
        tensor, seen, expected = self._cut(image, window, patch, sends_all)
        self._crops.add(seen, expected)
        return tensor

    def _cut(
        self,
        image: Array,
        window: Windows,
        patch: Patch,
        sends_all: bool,
        mask_at: MaskAt | None = None,
    ) -> tuple[Array, Array, Array]:
        """Has the server cut a window. Gives its tensor, the picture in that, and the plain one.

        An ensemble sends a part of the frame or all of it. A few pixels then round otherwise,
        which a dynamically quantised network magnifies.
        """
        # With the blanks in any case, for a server that pads although the configuration doesn't.
        padding = replace(self._plan.fitting, fit="pad", fills_background=False)
        sent: Tensors = {"FRAME": image[None], **inputs.for_crop(window, padding)}
        if not sends_all:
            sent = cast(Tensors, ensemble.for_stage(ensemble.Frame(image[None]), window, padding))
        # The plain mask, so that a fault in the server's own shows in the scores.
        kept = plain_crops.on_the_object(self._plan, patch, mask_at)
        sent = {**sent, "MASKS": kept[None, None].astype(np.uint8)}
        (tensor,) = self._inner.infer(self._inner.models.name(Role.CROP, self.name), sent)
        seen = pixels.as_rgb(tensor, self._plan.normalisation)
        expected = self._filled(self._expected(image, patch, seen), kept)
        return tensor if seen.shape == expected.shape else expected, seen, expected

    def _filled(self, picture: Array, kept: Array) -> Array:
        return np.where(kept, picture, np.uint8(self._plan.resize.fill))

    def _expected(self, image: Array, patch: Patch, seen: Array) -> Array:
        expected = plain_crops.picture(self._plan, image, patch)
        if self._plan.resize.interpolation == "nearest" and seen.shape == expected.shape:
            # Halfway between two pixels, either is right.
            for tie_break in ((-1, -1), (-1, 1), (1, -1)):
                other = plain_crops.picture(self._plan, image, patch, tie_break)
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

    def _difference_in_text(self, ranked: list[Classification], text: str, score: float) -> float:
        if not ranked:
            return max(score - self._plan.min_score, 0)
        return abs(ranked[0].score - score) if ranked[0].label == text else 1
