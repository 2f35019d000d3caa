"""A classifier's input, cut from a photo in plain NumPy."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from closeup.accuracy.check import plain_alignment
from closeup.accuracy.check import plain_pixels as pixels
from closeup.accuracy.check.plain_alignment import Points
from closeup.accuracy.check.plain_pixels import Box, Edges, TieBreak
from closeup_runtime.tensors import Array
from closeup_server.plan.classifier_plan import ClassifierPlan

# For these columns and rows of the photo: whether each pixel is in an object's mask.
MaskAt = Callable[[Array, Array], Array]


class Patch(NamedTuple):
    """A four-sided piece of a photo."""

    matrix: Array  # From fractions of the piece to the photo's pixels.
    box: Box | None  # The same, if it is an upright box.

    @classmethod
    def of_a_box(cls, box: Box) -> "Patch":
        x1, y1, x2, y2 = box
        return cls(np.array([[x2 - x1, 0, x1], [0, y2 - y1, y1], [0, 0, 1]], float), box)

    def at(self, across: float, down: float) -> Array:
        x, y, depth = self.matrix @ (across, down, 1)
        return np.array([x / depth, y / depth])


class Place(NamedTuple):
    """Where a patch lies in the network's input."""

    top: int
    left: int
    height: int
    width: int


def patch_of(plan: ClassifierPlan, edges: Edges, points: Points) -> Patch:
    """The piece of the photo that the classifier sees for an object."""
    size = plan.source.size_hw
    if template := plan.route.template:
        return Patch(plain_alignment.to_photo(points, template, size), None)
    left, top, right, bottom = edges
    down = across = 0.0
    if plan.resize.fit == "center_crop":
        sides = bottom - top, right - left
        ratio = max(map(Fraction, size, sides))
        down, across = (float(x - y / ratio) / 2 for x, y in zip(sides, size, strict=True))
    return Patch.of_a_box((left + across, top + down, right - across, bottom - down))


def place_of(plan: ClassifierPlan, patch: Patch) -> Place:
    size = plan.source.size_hw
    if plan.resize.fit not in ("pad", "pad_right"):
        return Place(0, 0, *size)
    lengths = (
        max(math.dist(patch.at(x, 0), patch.at(x, 1)) for x in (0, 1)),
        max(math.dist(patch.at(0, y), patch.at(1, y)) for y in (0, 1)),
    )
    sides = [max(round(round(each, 4)), 1) for each in lengths]
    ratios = list(map(Fraction, size, sides))
    if plan.resize.fit == "pad_right":
        return Place(0, 0, size[0], min(math.ceil(sides[1] * ratios[0]), size[1]))
    rows, columns = (max(int(side * min(ratios)), 1) for side in sides)
    return Place((size[0] - rows) // 2, (size[1] - columns) // 2, rows, columns)


def picture(plan: ClassifierPlan, rgb: Array, patch: Patch, tie_break: TieBreak = (1, 1)) -> Array:
    """Cuts the network's input, as RGB bytes."""
    settings, (top, left, height, width) = plan.resize, place_of(plan, patch)
    if patch.box:
        small = pixels.resize(rgb, (height, width), settings.interpolation, patch.box, tie_break)
    else:
        nearest = settings.interpolation == "nearest"
        small = plain_alignment.warped(rgb, patch.matrix, (height, width), nearest)
    return pixels.paste(small, plan.source.size_hw, top, left, settings.fill)


def on_the_object(plan: ClassifierPlan, patch: Patch, mask_at: MaskAt | None) -> Array:
    """[height, width, 1]: which of the input's pixels keep their colour, and are not filled in."""
    size = plan.source.size_hw
    if not (plan.resize.fills_background and mask_at and patch.box):
        return np.ones((*size, 1), bool)
    (top, left, height, width), (x1, y1, x2, y2) = place_of(plan, patch), patch.box
    xs = x1 + (np.arange(size[1]) + 0.5 - left) / width * (x2 - x1)
    ys = y1 + (np.arange(size[0]) + 0.5 - top) / height * (y2 - y1)
    columns, rows = (np.floor(each.round(6)).astype(int) for each in (xs, ys))
    return mask_at(columns, rows)[..., None]
