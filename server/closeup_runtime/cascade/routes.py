"""Which objects a stage sees, and which part of each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from closeup_runtime.cascade import alignment, windows
from closeup_runtime.cascade.windows import Windows
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.settings import Fitting, Route
from closeup_runtime.tensors import Array


class Views(NamedTuple):
    """What a stage is shown of a batch of photos: one entry in each field for each object."""

    objects: list[Detection]
    photos: list[int]  # The place of its photo in the batch.
    windows: Windows
    regions: Array  # [N, 4], in whole pixels.


def views(name: str, route: Route, fitting: Fitting, photos: Sequence[Findings]) -> Views:
    """An object that the route applies to, but that can't be shown, is marked as skipped."""
    routed = [
        (number, each)
        for number, photo in enumerate(photos)
        for each in photo.objects_of(route.part)
        if applies(route, each.class_id)
    ]
    boxes = [each.box_xyxy for _, each in routed]
    regions, is_shown = regions_of(route, boxes, [photos[number].size_hw for number, _ in routed])
    for index in np.flatnonzero(~is_shown):
        routed[index][1].answers.skipped[name] = "too_small"
    for index in np.flatnonzero(is_shown) if fitting.fills_background else ():
        if not (mask := routed[index][1].mask) or mask.is_empty:
            routed[index][1].answers.skipped[name], is_shown[index] = "no_mask", False

    if route.template:
        matrices = []
        for index in np.flatnonzero(is_shown):
            points, answers = routed[index][1].points, routed[index][1].answers
            matrix = alignment.onto(points, route.template, fitting.size_hw) if points else None
            if matrix is None:
                answers.skipped[name] = "bad_points" if points else "no_points"
                is_shown[index] = False
            else:
                matrices.append(matrix)
        planned = windows.from_matrices(matrices, fitting)
    else:
        planned = windows.onto(regions[is_shown], fitting)
    shown = [routed[index] for index in np.flatnonzero(is_shown).tolist()]
    if fitting.fills_background:
        planned = replace(planned, masks=np.array([each.mask for _, each in shown], object))
    return Views([x for _, x in shown], [x for x, _ in shown], planned, regions[is_shown])


def applies(route: Route, class_id: int) -> bool:
    return route.class_ids is None or class_id == NO_CLASS or class_id in route.class_ids


def regions_of(route: Route, boxes_xyxy: ArrayLike, photos_hw: ArrayLike) -> tuple[Array, Array]:
    """Every pixel that each box's region touches, with its margin; and whether that is enough."""
    boxes = np.array(boxes_xyxy, float).reshape(-1, 4)
    photos_wh = np.array(photos_hw, int).reshape(-1, 2)[:, ::-1]
    lows, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    starts, stops = lows + sides * route.region[:2], lows + sides * route.region[2:]
    extra = route.margin * (stops - starts)
    # Rounding keeps 0.1 * 30 from touching a fourth pixel. A region is never empty.
    firsts = np.minimum(np.maximum(np.floor((starts - extra).round(6)), 0), photos_wh - 1)
    ends = np.minimum(np.maximum(np.ceil((stops + extra).round(6)), firsts + 1), photos_wh)
    is_enough = ((sides > 0) & (ends - firsts >= route.min_size)).all(axis=1)
    return np.concatenate([firsts, ends], axis=1).astype(int), is_enough
