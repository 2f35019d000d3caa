"""Compares the served detectors with the plain ones: the main one with its tiles, and a part's."""

from dataclasses import replace

import numpy as np

from closeup import DetectedObject, Result
from closeup._jobs.inner_models import InnerModels
from closeup.accuracy.check import plain_merge, plain_routes, tallies
from closeup.accuracy.check import plain_pixels as pixels
from closeup.accuracy.check.plain_detector import PlainDetector, PlainObject, without_doubles
from closeup.accuracy.check.plain_pixels import Box, Edges
from closeup.accuracy.check.report import Row
from closeup_runtime.cascade import tiles, windows
from closeup_runtime.models import Role
from closeup_runtime.runners import inputs
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Size
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.part_plan import PartPlan


class _BoxComparison:
    """A plain detector beside a served one, with the tallies of their windows and objects."""

    def __init__(self, plan: DetectorPlan, inner: InnerModels, part: str = "") -> None:
        self._plan, self._inner, self._plain = plan, inner, PlainDetector(plan)
        self._config = inner.config(inner.models.chain(part)[0].name)
        self._objects = tallies.for_objects(plan.execution.precision, self._config)
        self._windows = tallies.for_crops(plan.source.family.letterbox.antialias)

    def _served_input(self, crop_model: str, image: Array, edges: Edges) -> Array:
        """Has the server cut a window, and tallies its difference from the plain one."""
        fitting = self._plan.fitting(None)
        sent = inputs.for_crop(windows.onto(edges, fitting), replace(fitting, fit="pad"))
        (tensor,) = self._inner.infer(crop_model, {"FRAME": image[None], **sent})
        seen = pixels.as_rgb(tensor, self._plan.source.family.normalisation)
        self._windows.add(seen, expected := self._plain.letterbox(image, edges))
        return tensor if seen.shape == expected.shape else expected


class DetectorComparison(_BoxComparison):
    def __init__(self, plan: DetectorPlan, tile_side: int | None, inner: InnerModels) -> None:
        super().__init__(plan, inner)
        self._tile_side, self._input = tile_side, tallies.PixelTally()
        is_trimmed = -1 in self._config.input[0].dims and plan.trims_padding
        self._fitting = plan.fitting(plan.source.family.size_step if is_trimmed else None)

    def placement(self, photo_hw: Size) -> Array:
        whole = windows.onto_all(photo_hw, self._fitting)
        return np.asarray(windows.placements(whole, self._fitting)[0])

    def add(self, image: Array, tensor: Array, served: list[DetectedObject], floor: float) -> None:
        seen = pixels.as_rgb(tensor, self._plan.source.family.normalisation)
        canvas = whole_canvas = self._plain.letterbox(image)
        _, _, height, width = self._plain.placement(pixels.size_of(image))
        if self._plan.trims_padding:
            canvas = canvas[: max(seen.shape[0], height), : max(seen.shape[1], width)]
        self._input.add(seen, canvas)
        # A tensor of another size has just been counted as wrong, and can't go on.
        found = self.detect(image, tensor if seen.shape == canvas.shape else whole_canvas)
        self._objects.add(served, found, height / image.shape[0], floor)

    def detect(self, rgb: Array, served_input: Array | None = None) -> list[PlainObject]:
        """Runs the plain detector on the server's inputs, or without one all on its own."""
        size_hw, is_alone = pixels.size_of(rgb), served_input is None
        slack = 0 if is_alone else self._objects.tolerance
        tensor = self._plain.letterbox(rgb) if served_input is None else served_input
        found = self._plain.with_second_look(rgb, self._plain.detect(tensor, size_hw, slack), slack)
        views = {(photo := (0, 0, *size_hw[::-1])): found}
        for edges in tiles.of(size_hw, self._tile_side) if self._tile_side else []:
            if is_alone:
                tensor = self._plain.letterbox(rgb, edges)
            else:
                tensor = self._served_input(self._inner.models.name(Role.TILE_CROP), rgb, edges)
            # A tile needs no second look, since the whole photo shows what would fill it.
            views[edges] = _moved(self._plain.detect(tensor, pixels.size_in(edges), slack), edges)
        if len(views) == 1:
            return found
        merged = plain_merge.merge(views, photo, self._plan.across_classes)
        return without_doubles(merged) if self._plan.drops_doubles else merged

    def rows(self) -> dict[str, Row]:
        in_tiles = {"tiles": self._windows.row()} if self._tile_side else {}
        return {"detector's input": self._input.row(), **in_tiles, **self._objects.rows()}


class PartComparison(_BoxComparison):
    def __init__(self, name: str, plan: PartPlan, inner: InnerModels) -> None:
        super().__init__(plan.detector, inner, name)
        self._name, self._part, self._routes = name, plan, tallies.RouteTally()

    def add(self, image: Array, result: Result) -> None:
        name, slack = self._name, self._objects.tolerance
        ran = plain_routes.compare(self._routes, name, self._part.route, image, result.objects)
        for owner, edges in ran[: tallies.MOST_OF_A_PHOTO]:
            served, (left, top, right, bottom) = owner.parts[name], edges
            tensor = self._served_input(self._inner.models.name(Role.CROP, name), image, edges)
            found = self._plain.detect(tensor, size_hw := pixels.size_in(edges), slack)
            found = self._plain.with_second_look(image[top:bottom, left:right], found, slack)
            floor = tallies.floor(served, result.truncated or len(served) == self._part.max_objects)
            scale = self._plain.placement(size_hw)[2] / size_hw[0]
            self._objects.add(served, _moved(found, edges), scale, floor)

    def rows(self) -> dict[str, Row]:
        rows = {"routing": self._routes.row(), "crops": self._windows.row(), **self._objects.rows()}
        return {f"{self._name}: {stage}": row for stage, row in rows.items()}


def _moved(found: list[PlainObject], window: Edges) -> list[PlainObject]:
    """Takes objects from a window's pixels to the photo's."""
    left, top, _, _ = window

    def moved(box: Box) -> Box:
        return box[0] + left, box[1] + top, box[2] + left, box[3] + top

    return [
        replace(
            each,
            box=moved(each.box),
            points=tuple((x + left, y + top, score) for x, y, score in each.points),
            mask=each.mask and each.mask._replace(covered=moved(each.mask.covered)),
        )
        for each in found
    ]
