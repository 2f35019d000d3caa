"""Makes one list of what a detector found in a photo and in its tiles.

Boxes from two views are compared only inside the area that both views show. There a piece of an
object and the whole of it look alike. Boxes from one view have been through NMS already.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from closeup_runtime.cascade import rotated
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.overlaps import area, meeting
from closeup_runtime.cascade.windows import PixelBox
from closeup_runtime.contract.document import Detection
from closeup_runtime.tensors import Array

_SAME_IOU = 0.5
# Of a piece that lies inside a whole object's box.
_INSIDE = 0.5
# Of a tile's side. A detector seldom draws a box right up to the edge that cuts its object.
_NEAR_THE_EDGE = 0.01
# In a tile, a piece of a large object or of the ground often passes for an object. So one that only
# tiles show is dropped if the whole photo would have shown it too. Its size is the root of its
# area, as a share of the photo's longer side. These sizes were chosen on enlarged COCO photos.
_LARGEST, _LARGEST_CUT, _LARGEST_ON_ANOTHER = 0.15, 0.05, 0.07
_ON_ANOTHER = 0.8


class Sighting(NamedTuple):
    seen: PixelBox
    objects: list[Detection]


class _Boxes(NamedTuple):
    """Of one view."""

    numbers: Array  # Among the boxes of all views.
    xyxy: Array
    is_cut: Array
    corners: Array | None  # Of rotated boxes.


def merge(sightings: Sequence[Sighting], photo: PixelBox, across_classes: bool) -> list[Detection]:
    """Best first. A cut box gives way to a whole one, and pieces that have none are joined."""
    sightings = [each for each in sightings if each.objects]
    found = [x for each in sightings for x in each.objects]
    views = list(_as_arrays(sightings, photo))
    is_cut = [cut for view in views for cut in view.is_cut.tolist()]
    in_whole = {
        n for x, y in zip(sightings, views, strict=True) if x.seen == photo for n in y.numbers
    }
    whole_boxes = np.array([found[each].box_xyxy for each in in_whole]).reshape(-1, 4)
    twins: list[list[int]] = [[] for _ in found]
    for first, second in _pairs(np.array([each.seen for each in sightings]), views):
        if across_classes or found[first].class_id == found[second].class_id:
            twins[first].append(second)
            twins[second].append(first)

    merged, settled = [], set()
    for number in sorted(range(len(found)), key=lambda n: (is_cut[n], -found[n].score)):
        if number in settled:
            continue
        # A piece of a piece belongs to the same object, so pieces are followed to their end.
        pieces, is_confirmed = [number], number in in_whole
        settled.add(number)
        for member in pieces:
            pieces += (x for x in twins[member] if is_cut[number] and x not in settled)
            is_confirmed |= any(x in in_whole and x not in settled for x in twins[member])
            settled.update(twins[member])
        joined = _joined([found[each] for each in pieces], photo)
        if is_confirmed or _is_small(np.array(joined.box_xyxy), is_cut[number], whole_boxes, photo):
            merged.append(joined)
    return sorted(merged, key=lambda each: -each.score)


def _is_small(box: Array, is_cut: bool, whole_boxes: Array, photo: PixelBox) -> bool:
    """Whether the search of the whole photo may well have missed it."""
    largest = _LARGEST
    if is_cut:
        largest = _LARGEST_CUT
    elif (area(meeting(box, whole_boxes)) > _ON_ANOTHER * area(box)).any():
        largest = _LARGEST_ON_ANOTHER
    return bool(area(box) < (largest * max(photo[2:])) ** 2)


def _as_arrays(sightings: Sequence[Sighting], photo: PixelBox) -> Iterator[_Boxes]:
    start = 0
    for seen, objects in sightings:
        xyxy = np.array([each.box_xyxy for each in objects])
        reach = _NEAR_THE_EDGE * max(seen[2] - seen[0], seen[3] - seen[1])
        is_cut = ((np.abs(xyxy - seen) <= reach) & np.not_equal(seen, photo)).any(axis=1)
        numbers = np.arange(start, start := start + len(objects))
        yield _Boxes(numbers, xyxy, is_cut, rotated_boxes(objects))


def rotated_boxes(objects: list[Detection]) -> Array | None:
    """The corners of one detector's objects, or None if their boxes are upright."""
    if not objects or objects[0].angle is None:
        return None
    return np.array([each.points for each in objects])[..., :2]


def _pairs(seen: Array, views: list[_Boxes]) -> Iterator[tuple[int, int]]:
    """The boxes that stand in one place."""
    for number, view in enumerate(views):
        shared = meeting(seen[number], seen[:number])
        for other in np.flatnonzero(area(shared)):
            rows, columns = _alike(view, views[other], shared[other]).nonzero()
            yield from zip(
                view.numbers[rows].tolist(), views[other].numbers[columns].tolist(), strict=True
            )


def same_boxes(first: Array, second: Array) -> Array:
    """For each pair of boxes, whether they overlap enough to be one object."""
    both = area(meeting(first[:, np.newaxis], second))
    is_same: Array = both > _SAME_IOU * (area(first)[:, np.newaxis] + area(second) - both)
    return is_same


def _alike(first: _Boxes, second: _Boxes, shared: Array) -> Array:
    (rows, all_of_rows), (columns, all_of_columns) = _areas(first, shared), _areas(second, shared)
    rows, all_of_rows = rows[:, np.newaxis], all_of_rows[:, np.newaxis]
    both = area(meeting(meeting(first.xyxy, shared)[:, np.newaxis], second.xyxy))
    if first.corners is not None and second.corners is not None:
        ours, theirs = both.nonzero()
        both[ours, theirs] = rotated.shared_area(first.corners[ours], second.corners[theirs])
        # A rotated box may reach out of its view.
        both = np.minimum(both, np.minimum(rows, columns))
    is_alike: Array = both > _SAME_IOU * (rows + columns - both)
    # A detector takes a limb at a tile's edge for a small object.
    cut_rows, cut_columns = first.is_cut[:, np.newaxis], second.is_cut
    is_alike |= cut_rows & ~cut_columns & (both > _INSIDE * all_of_rows)
    is_alike |= cut_columns & ~cut_rows & (both > _INSIDE * all_of_columns)
    return is_alike


def _areas(view: _Boxes, shared: Array) -> tuple[Array, Array]:
    """Of each box: inside `shared`, and in all."""
    if view.corners is None:
        return area(meeting(view.xyxy, shared)), area(view.xyxy)
    upright = rotated.corners(shared[np.newaxis], np.zeros(1))
    return rotated.shared_area(upright, view.corners), rotated.area(view.corners)


def _joined(pieces: list[Detection], photo: PixelBox) -> Detection:
    """With the class, the score and the points of the first. A rotated box keeps its direction."""
    if pieces[1:] and (corners := rotated_boxes(pieces)) is not None:
        whole = rotated.around(corners.reshape(-1, 2), like=corners[0])[np.newaxis]
        (points,), (angle,) = (each.tolist() for each in boxes.as_points(whole))
        (hull,) = boxes.clamp(rotated.hulls(whole), photo).tolist()
        return replace(pieces[0], box_xyxy=hull, points=points, angle=angle)
    left, top, right, bottom = zip(*(each.box_xyxy for each in pieces), strict=True)
    return replace(pieces[0], box_xyxy=[min(left), min(top), max(right), max(bottom)])
