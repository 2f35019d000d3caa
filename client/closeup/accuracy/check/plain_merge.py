"""Merges the objects of a photo's tiles, one pair of boxes at a time."""

from dataclasses import dataclass, replace

from closeup.accuracy.check import plain_shapes as shapes
from closeup.accuracy.check.plain_detector import PlainObject, iou
from closeup.accuracy.check.plain_pixels import Box, Edges

# What was found in each tile, and in the whole photo.
Views = dict[Edges, list[PlainObject]]


@dataclass(frozen=True, eq=False)
class _Sighting:
    found: PlainObject
    view: Edges
    is_cut: bool


def merge(views: Views, photo: Edges, across_classes: bool) -> list[PlainObject]:
    """Joins the boxes that show one object. Those below their threshold are passed on unjoined."""
    every = [_Sighting(x, view, _is_cut(x.box, view, photo)) for view in views for x in views[view]]
    merged = [x.found for x in every if x.found.score < x.found.min_score]
    waiting = [x for x in every if x.found.score >= x.found.min_score]
    waiting.sort(key=lambda each: (each.is_cut, -each.found.score))
    large = [each.found.box for each in waiting if each.view == photo]
    while waiting:
        pieces = [waiting.pop(0)]
        seen_in = {pieces[0].view}
        for piece in pieces:
            twins = [each for each in waiting if _are_one(piece, each, across_classes)]
            waiting = [each for each in waiting if each not in twins]
            seen_in |= {each.view for each in twins}
            pieces += twins if piece.is_cut else []
        x1, y1, x2, y2 = zip(*(each.found.box for each in pieces), strict=True)
        whole = replace(pieces[0].found, box=(min(x1), min(y1), max(x2), max(y2)))
        if whole.is_rotated and pieces[1:]:
            corners = shapes.joined([each.found.corners for each in pieces])
            whole = whole.with_corners(corners, (photo[3], photo[2]))
        box = whole.box
        is_on_another = any(_area(_inside(box, each)) > 0.8 * _area(box) for each in large)
        limit = 0.05 if pieces[0].is_cut else 0.07 if is_on_another else 0.15
        if photo in seen_in or _area(box) ** 0.5 < limit * max(photo[2:]):
            merged.append(whole)
    return merged


def _is_cut(box: Box, view: Edges, photo: Edges) -> bool:
    reach = max(view[2] - view[0], view[3] - view[1]) / 100
    return any(view[n] != photo[n] and abs(box[n] - view[n]) <= reach for n in range(4))


def _are_one(a: _Sighting, b: _Sighting, across_classes: bool) -> bool:
    if a.view == b.view or not (across_classes or a.found.class_id == b.found.class_id):
        return False
    if a.found.is_rotated:
        return _area(_inside(a.found.box, b.found.box)) > 0 and _are_one_rotated(a, b)
    if a.is_cut != b.is_cut:
        piece = a.found.box if a.is_cut else b.found.box
        if _area(_inside(a.found.box, b.found.box)) > _area(piece) / 2:
            return True
    return iou(_inside(a.found.box, b.view), _inside(b.found.box, a.view)) > 0.5


def _are_one_rotated(a: _Sighting, b: _Sighting) -> bool:
    in_both_views = shapes.corners(_inside(a.view, b.view))
    first, second = (shapes.shared_area(x.found.corners, in_both_views) for x in (a, b))
    both = min(shapes.shared_area(a.found.corners, b.found.corners), first, second)
    if a.is_cut != b.is_cut and both > shapes.area((a if a.is_cut else b).found.corners) / 2:
        return True
    return both > 0.5 * (first + second - both)


def _inside(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
