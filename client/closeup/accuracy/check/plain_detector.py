"""A detector in plain NumPy, one image at a time."""

import copy
import runpy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from closeup.accuracy.check import plain_pixels as pixels
from closeup.accuracy.check import plain_shapes as shapes
from closeup.accuracy.check.plain_network import PlainNetwork
from closeup.accuracy.check.plain_pixels import Box, Edges
from closeup_runtime.tensors import Array, Tensors
from closeup_server.graphs.graph import Size
from closeup_server.networks.detectors.family import Decoded, Family
from closeup_server.networks.detectors.joining import Joining
from closeup_server.plan.detector_plan import DetectorPlan

# x, y and score.
Point = tuple[float, float, float]


@dataclass(frozen=True)
class PlainObject:
    """An object as the plain detector finds it."""

    box: Box
    class_id: int
    label: str
    score: float
    min_score: float  # Its class's threshold.
    points: tuple[Point, ...] = ()  # In the photo's pixels.
    is_rotated: bool = False  # The points are then its corners.
    mask: shapes.PlainMask | None = field(default=None, compare=False)

    @property
    def corners(self) -> shapes.Polygon:
        """Of its box, whether that is rotated or not."""
        return [(x, y) for x, y, _ in self.points] if self.is_rotated else shapes.corners(self.box)

    def with_corners(self, corners: shapes.Polygon, photo_hw: Size) -> "PlainObject":
        """The same object with this rotated box."""
        box = np.clip(shapes.hull(corners), 0, photo_hw[::-1] * 2).tolist()
        points = tuple((x, y, 1.0) for x, y in shapes.in_reported_order(corners))
        return replace(self, box=tuple(box), points=points, is_rotated=True)


def iou(a: Box, b: Box) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return shared / (areas - shared) if shared else 0


def _overlap(a: PlainObject, b: PlainObject) -> float:
    return shapes.iou(a.corners, b.corners) if a.is_rotated else iou(a.box, b.box)


def without_doubles(found: list[PlainObject]) -> list[PlainObject]:
    """Drops each box that nearly equals a better, reported one of another label."""
    kept: list[PlainObject] = []
    for each in sorted(found, key=lambda x: -x.score):
        rivals = (x for x in kept if x.class_id != each.class_id and x.score >= x.min_score)
        if not any(_overlap(x, each) > 0.85 for x in rivals):
            kept.append(each)
    return kept


class PlainDetector:
    def __init__(self, plan: DetectorPlan) -> None:
        self._plan, self._family = plan, plan.source.family
        self._network = PlainNetwork(plan.source.weights, plan.source.load, None)
        self._own_decode = plan.decoder and runpy.run_path(str(plan.decoder))["decode"]
        # The photo is fitted into this much of the input.
        self._area_hw = plan.source.size_hw

    def fed_as(self, family: Family) -> "PlainDetector":
        """The same network, with that family's letterbox and normalisation."""
        other = copy.copy(self)
        other._family = family
        return other

    def placement(self, photo_hw: Size) -> tuple[int, int, int, int]:
        """The photo's top, left, height and width in the detector's input."""
        size, fit = self._area_hw, self._family.letterbox.fit
        if fit == "stretch":
            return 0, 0, *size
        ratio = min(map(Fraction, size, photo_hw))
        whole = (round(x * ratio) if fit == "centred" else int(x * ratio) for x in photo_hw)
        height, width = (max(side, 1) for side in whole)
        if fit == "centred":
            return (size[0] - height) // 2, (size[1] - width) // 2, height, width
        return 0, 0, height, width

    def letterbox(self, rgb: Array, window: Edges | None = None) -> Array:
        size_hw = pixels.size_in(window) if window else pixels.size_of(rgb)
        top, left, height, width = self.placement(size_hw)
        settings = self._family.letterbox
        interpolation = "bilinear" if settings.antialias else "linear"
        small = pixels.resize(rgb, (height, width), interpolation, window)
        return pixels.paste(small, self._plan.source.size_hw, top, left, settings.fill)

    def detect(
        self, tensor: Array, photo_hw: Size, slack: float = 0, most: int | None = None
    ) -> list[PlainObject]:
        """Finds the objects, best first, with those that miss their threshold by up to `slack`."""
        plan, chw = self._plan, pixels.network_input(tensor, self._family.normalisation)
        outputs = self._network.every_output(chw)
        (boxes, scores, class_ids, points), last = self._decoded(outputs, pixels.size_of(chw[0]))
        lowest = max(min([plan.min_score, *plan.class_min_scores.values()]) - slack, 0.01)
        kept: list[tuple[Any, int]] = []
        overlap = shapes.iou if plan.fields.has_angle else iou
        found = []
        for index in np.argsort(-scores, kind="stable")[: (scores >= lowest).sum()]:
            if len(kept) == most:
                break
            box, class_id, score = tuple(boxes[index]), int(class_ids[index]), float(scores[index])
            shape: Any = shapes.corners(box, last[index, -1]) if plan.fields.has_angle else box
            # A box suppresses others even if its own class is not asked for.
            rivals = (x for x, its_id in kept if plan.across_classes or its_id == class_id)
            if plan.runs_nms and any(overlap(each, shape) > plan.nms_iou for each in rivals):
                continue
            kept.append((shape, class_id))
            min_score = plan.class_min_scores.get(class_id, plan.min_score)
            is_wanted = plan.class_ids is None or class_id in plan.class_ids
            if is_wanted and score >= min_score - slack and class_id in range(len(plan.labels)):
                corners = self._on_photo(np.reshape(box, (2, 2)), photo_hw).clip(0, photo_hw[::-1])
                placed, label = tuple(corners.ravel().tolist()), plan.labels[class_id]
                own = () if points is None else self._points_on_photo(points[index], photo_hw)
                found.append(PlainObject(placed, class_id, label, score, min_score, own))
                if plan.fields.has_angle:
                    on_photo = self._on_photo(np.array(shape), photo_hw).tolist()
                    found[-1] = found[-1].with_corners(on_photo, photo_hw)
                if plan.masks:
                    found[-1] = replace(found[-1], mask=self._mask(outputs, last[index], photo_hw))
        found = [x for x in found if x.box[2] - x.box[0] >= 0.1 and x.box[3] - x.box[1] >= 0.1]
        return without_doubles(found) if plan.drops_doubles else found

    def with_second_look(
        self, rgb: Array, found: list[PlainObject], slack: float = 0
    ) -> list[PlainObject]:
        """Adds the large objects that show at half the size, if a corner has room for one."""
        (height, width), size = pixels.size_of(rgb), self._plan.source.size_hw
        side = 0.6 * min(size) * max(height / size[0], width / size[1])
        if not self._family.needs_room or min(height, width) < side:
            return found
        boxes = [each.box for each in found if each.score >= each.min_score]
        centres = [((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in boxes]
        corners = [(left, top) for left in (0, width - side) for top in (0, height - side)]
        if all(
            any(0 <= x - a <= side and 0 <= y - b <= side for x, y in centres) for a, b in corners
        ):
            return found
        half = copy.copy(self)
        half._area_hw = (size[0] // 2, size[1] // 2)
        return found + [
            each
            for each in half.detect(half.letterbox(rgb), (height, width), slack)
            if max(each.box[2] - each.box[0], each.box[3] - each.box[1]) >= side
            and all(iou(each.box, box) <= 0.5 for box in boxes)
        ]

    def _decoded(self, outputs: Tensors, size_hw: Size) -> tuple[Decoded, Array]:
        """Boxes in the input's pixels, with points as [boxes, points, 3]; and the last columns."""
        reading = self._plan.source.reading
        if self._own_decode:
            floats = {name: each.astype(np.float32) for name, each in outputs.items()}
            boxes, scores, class_ids = map(np.asarray, self._own_decode(floats, *size_hw))
            return Decoded(boxes, scores, class_ids), np.empty(0)
        found = self._family.decode_plainly(self._joined(outputs), size_hw, reading)
        scale_xy = size_hw[::-1] if reading.box_units == "fractions" else (1, 1)
        points = None
        if found.points is not None and (count := reading.points):
            fields = reading.point_fields
            points = np.ones((len(found.points), count, 3))
            points[..., :fields] = found.points[:, : count * fields].reshape(-1, count, fields)
            points[..., :2] *= scale_xy
        decoded = Decoded(found.boxes_xyxy * (scale_xy * 2), found.scores, found.class_ids, points)
        return decoded, np.empty(0) if found.points is None else found.points

    def _mask(self, outputs: Tensors, last_columns: Array, photo_hw: Size) -> shapes.PlainMask:
        joining, (height, width) = self._plan.source.joining, self._plan.source.size_hw
        assert joining
        assert joining.prototypes
        prototypes = outputs[joining.prototypes.name].astype(float)
        logits = np.tensordot(last_columns[-len(prototypes) :], prototypes, 1)
        covered = self._on_photo(np.array([[0, 0], [width, height]]), photo_hw)
        return shapes.PlainMask(logits, tuple(covered.ravel().tolist()))

    def _joined(self, outputs: Tensors) -> Array:
        joining = self._plan.source.joining or Joining.of_one(next(iter(outputs)))
        if not joining.widths:
            return outputs[joining.names[0][0]].astype(float)
        levels = zip(joining.names, joining.levels, strict=True)
        blocks = [[outputs[x].reshape(rows, -1) for x in names] for names, rows in levels]
        return np.block(blocks).astype(float)

    def _points_on_photo(self, points: Array, photo_hw: Size) -> tuple[Point, ...]:
        rows = np.c_[self._on_photo(points[:, :2], photo_hw), points[:, 2]]
        return tuple(map(tuple, rows.tolist()))

    def _on_photo(self, points_xy: Array, photo_hw: Size) -> Array:
        top, left, height, width = self.placement(photo_hw)
        return np.asarray((points_xy - (left, top)) / (width, height) * photo_hw[::-1])
