"""A detector's rows in; objects in the photo's pixels out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from closeup_runtime import rows
from closeup_runtime.cascade import doubles, rotated, windows
from closeup_runtime.cascade.heads import prototypes
from closeup_runtime.cascade.windows import Windows
from closeup_runtime.contract.document import Detection
from closeup_runtime.settings import Reader, Selection
from closeup_runtime.tensors import Array

# Objects, best first, and whether a cap dropped any.
Found = tuple[list[Detection], bool]

_FAR = 1e9
_ONLY_BOXES = Reader()


def read(
    tables: Array,
    planned: Windows,
    seen: Array,
    selections: Sequence[Selection],
    reader: Reader = _ONLY_BOXES,
) -> list[Found]:
    """For each window, the objects that were asked for.

    `tables` is [N, rows, fields]. `seen` has the box of the photo that each window shows, and no
    object's box reaches out of it.
    """
    fields = reader.fields
    cutoff = tables.shape[1] - fields.prototype_rows - 1
    lowest = np.array([each.lowest_score for each in selections])
    lost_some = (tables[:, cutoff, rows.SCORE] >= lowest).tolist()
    is_likely = tables[:, :cutoff, rows.SCORE] >= lowest.astype(np.float32)[:, np.newaxis]
    owners, slots = is_likely.nonzero()
    table, matrices = tables[owners, slots], planned.matrices[owners]

    corners = None
    if fields.has_angle:
        table, owners, corners = _rotated(table, owners, planned, reader)
        xyxy = clamp(rotated.hulls(corners), seen[owners])
    else:
        # A corner at infinity must stay a number, or it would spoil the box's other coordinates.
        ends = table[:, rows.BOX].clip(-_FAR, _FAR).reshape(-1, 2, 2)
        xyxy = clamp(windows.to_photo(ends, matrices).reshape(-1, 4), seen[owners])
    # A coordinate that is NaN fails the comparison too.
    wanted = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1) & _selected(table, owners, selections)
    if fields.points:
        wanted &= (np.abs(table[:, fields.point_columns]) < _FAR).all(axis=1)
    if len(table) > 1 and selections[0].drops_doubles:
        (asked,) = wanted.nonzero()
        wanted[_doubles(asked, xyxy, corners, table[:, rows.CLASS_ID], owners)] = False

    table = table[wanted]
    columns = [xyxy[wanted], table[:, rows.CLASS_ID].astype(int), table[:, rows.SCORE]]
    if corners is not None:
        columns += as_points(corners[wanted])
    elif fields.points:
        columns.append(_points(table[:, fields.point_columns], matrices[wanted]))
    found = list(map(Detection, *(each.tolist() for each in columns)))
    spans = list(pairwise(owners[wanted].searchsorted(np.arange(len(tables) + 1)).tolist()))
    for owner, (start, stop) in enumerate(spans if reader.gives_masks else ()):
        maps = tables[owner, cutoff + 1 :, fields.weight_columns].reshape(*fields.prototypes_hw, -1)
        for each, row in zip(found[start:stop], table[start:stop], strict=True):
            weights, window = row[fields.weight_columns], planned.matrices[owner]
            each.mask = prototypes.mask(maps, weights, each.box_xyxy, window, reader.input_hw)
    return [
        (found[start:stop][: each.max_objects], is_cut or stop - start > each.max_objects)
        for (start, stop), each, is_cut in zip(spans, selections, lost_some, strict=True)
    ]


def clamp(boxes_xyxy: Array, seen: ArrayLike) -> Array:
    """To that part of the photo, and to a tenth of a pixel."""
    limits = np.asarray(seen)
    rounded: Array = boxes_xyxy.clip(limits[..., [0, 1, 0, 1]], limits[..., [2, 3, 2, 3]]).round(1)
    return rounded


def as_points(corners: Array) -> tuple[Array, Array]:
    """The points and the angles that a result has for these rotated boxes."""
    lying = rotated.lying(corners)
    points = np.concatenate([lying.round(1), np.ones_like(lying[..., :1])], axis=2)
    # The sum turns -0.0 into 0.0.
    return points, rotated.degrees(lying).round(2) + 0


def _rotated(
    table: Array, owners: Array, planned: Windows, reader: Reader
) -> tuple[Array, Array, Array]:
    """The rows that NMS leaves, their owners, and their corners in the photo."""
    boxes, angles = table[:, rows.BOX].astype(float), table[:, reader.fields.angle_column]
    is_sound = (np.abs(boxes) < _FAR).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    (sound,) = (is_sound & np.isfinite(angles)).nonzero()
    table, owners = table[sound], owners[sound]
    corners = rotated.corners(boxes[sound], angles[sound].astype(float))
    kept = np.ones(len(table), bool)
    if nms := reader.nms:
        for own in _by_owner(owners):
            class_ids = None if nms.across_classes else table[own, rows.CLASS_ID]
            kept[own] = ~rotated.suppressed(corners[own], nms.iou, class_ids)
    return table[kept], owners[kept], windows.to_photo(corners, planned.matrices[owners])[kept]


def _doubles(
    asked: Array, xyxy: Array, corners: Array | None, class_ids: Array, owners: Array
) -> Array:
    """Those of the places `asked` that hold a second label for a box."""
    if corners is None:
        places: Array = asked[doubles.among(xyxy[asked], class_ids[asked], owners[asked])]
        return places
    each_photo = (asked[own] for own in _by_owner(owners[asked]))
    return np.concatenate([x[doubles.among_rotated(corners[x], class_ids[x])] for x in each_photo])


def _by_owner(owners: Array) -> list[Array]:
    return np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1)


def _selected(table: Array, owners: Array, selections: Sequence[Selection]) -> Array:
    """Applies what differs from class to class. Every row has its selection's lowest score."""
    wanted = np.ones(len(table), bool)
    for owner, selection in enumerate(selections):
        if selection.class_ids is None and not selection.class_min_scores:
            continue
        own = slice(*owners.searchsorted([owner, owner + 1]))
        class_ids = table[own, rows.CLASS_ID].astype(int)
        thresholds = np.full(len(class_ids), selection.min_score, np.float32)
        for class_id, min_score in selection.class_min_scores.items():
            thresholds[class_ids == class_id] = min_score
        wanted[own] = table[own, rows.SCORE] >= thresholds
        if selection.class_ids is not None:
            wanted[own] &= (class_ids[:, np.newaxis] == selection.class_ids).any(axis=1)
    return wanted


def _points(values: Array, matrices: Array) -> Array:
    """They may lie outside the photo: moved onto its edge, they would turn an aligned crop."""
    count = values.shape[1] // rows.POINT_FIELDS
    points = values.astype(float).reshape(len(values), count, rows.POINT_FIELDS)
    places = windows.to_photo(points[..., :2], matrices).round(1)
    return np.concatenate([places, points[..., 2:].round(4)], axis=2)
