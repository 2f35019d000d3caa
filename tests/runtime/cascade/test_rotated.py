"""Rotated boxes without a server, held to OpenCV's geometry."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closeup.accuracy.check import plain_merge
from closeup.accuracy.check.plain_detector import PlainObject
from closeup_runtime.cascade import merging, rotated, tiles, windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.merging import Sighting
from closeup_runtime.contract.document import Detection
from closeup_runtime.rows import Fields
from closeup_runtime.settings import Fitting, Nms, Reader, Selection
from support.shapes import corners_of, overlap_of

SEEDS = st.integers(0, 10_000)


def scattered(seed, count):
    random = np.random.default_rng(seed)
    each = random.uniform([0, 0, 5, 5, -180], [60, 60, 90, 40, 180], (count, 5))
    return np.array([corners_of(*box) for box in each])


def read(rows, nms=None):
    """`rows` are x, y, width, height, degrees, score and class, in a photo of 100 pixels."""
    table = [
        [x - w / 2, y - h / 2, x + w / 2, y + h / 2, p, c, np.radians(a)]
        for x, y, w, h, a, p, c in rows
    ]
    seen, reader = windows.all_of((100, 100)), Reader(Fields(has_angle=True), nms=nms)
    window, selection = (
        windows.onto(seen, Fitting((100, 100), "stretch")),
        Selection(0.3, {}, None, 9, True),
    )
    return boxes.read(np.float32([[*table, [0] * 7]]), window, seen, [selection], reader)[0][0]


@given(SEEDS)
def test_the_shared_area_is_opencv_s(seed):
    first, *others = scattered(seed, 8)
    expected = [cv2.intersectConvexConvex(np.float32(first), np.float32(x))[0] for x in others]
    np.testing.assert_allclose(rotated.shared_area(first, np.array(others)), expected, atol=0.02)


@pytest.mark.parametrize("degrees", [0, 30, 45, 90])
@pytest.mark.parametrize(("shift", "shared"), [(0, 400), (10, 300), (40, 0)])
def test_boxes_whose_sides_lie_on_each_other(degrees, shift, shared):
    along = shift * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    first, second = corners_of(0, 0, 40, 10, degrees), corners_of(*along, 40, 10, degrees)
    assert rotated.shared_area(first, second) == pytest.approx(shared, abs=0.01)


@given(SEEDS, st.sampled_from([0, 0.2, 0.45]), st.booleans())
def test_nms_equals_a_plain_loop(seed, iou, across_classes):
    corners, class_ids, kept = scattered(seed, 25), np.arange(25) % 2, []
    for place, each in enumerate(corners):
        rivals = (x for x in kept if across_classes or class_ids[x] == class_ids[place])
        if not any(overlap_of(corners[x], each) > iou for x in rivals):
            kept.append(place)
    is_dropped = rotated.suppressed(corners, iou, None if across_classes else class_ids)
    assert np.flatnonzero(~is_dropped).tolist() == kept


@pytest.mark.parametrize("degrees", [-89, -30, 0, 30, 60, 90])
def test_every_way_to_give_one_box_has_the_same_corners(degrees):
    turn = np.exp(1j * np.radians(degrees))
    expected = 50 + 40j + np.array([-20 - 5j, 20 - 5j, 20 + 5j, -20 + 5j]) * turn
    for quarter in range(-2, 3):
        sides = (10, 40) if quarter % 2 else (40, 10)
        (found,) = read([(50, 40, *sides, degrees + 90 * quarter, 0.9, 0)])
        points = np.c_[expected.real, expected.imag, np.ones(4)]
        np.testing.assert_allclose(found.points, points, atol=0.051)
        np.testing.assert_allclose(
            found.box_xyxy, np.r_[points.min(0)[:2], points.max(0)[:2]], atol=0.051
        )
        assert found.angle == degrees


def test_the_hull_stays_in_the_photo_and_the_corners_keep_their_shape():
    (found,) = read([(10, 50, 60, 10, 0, 0.9, 0)])
    assert (found.box_xyxy, found.points[0]) == ([0, 45, 40, 55], [-20, 45, 1])


@pytest.mark.parametrize("column", range(5))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_box_that_is_no_number_is_dropped_alone(column, value):
    good = [50, 50, 60, 10, 30, 0.8, 0]
    bad = [*good[:column], value, *good[column + 1 : 5], 0.9, 0]
    with np.errstate(invalid="ignore"):
        assert [x.score for x in read([bad, good], Nms(0.45, False))] == [np.float32(0.8)]
        assert read([bad], Nms(0.45, False)) == []


def detection(corners, view, score):
    (points,), (angle,) = (each.tolist() for each in boxes.as_points(corners[None]))
    return Detection(boxes.clamp(rotated.hulls(corners), view).tolist(), 0, score, points, angle)


def test_tiles_keep_neighbours_apart_that_share_a_hull():
    """The first tile sees both ships, and the second only one."""
    left, right = tiles.of((300, 500), 300)
    ships = [corners_of(250 + n * 5, 150 - n * 5, 90, 8, 45) for n in (0, 1)]
    seen = [
        Sighting(left, [detection(ships[0], left, 0.8), detection(ships[1], left, 0.7)]),
        Sighting(right, [detection(ships[0], right, 0.9)]),
    ]
    assert merging.same_boxes(*(rotated.hulls(each[None]) for each in ships)).all()
    merged = merging.merge(seen, (0, 0, 20_000, 300), across_classes=False)
    assert merged == [seen[1].objects[0], seen[0].objects[1]]


def test_the_pieces_of_a_rotated_box_are_joined_along_it():
    left, right = tiles.of((300, 500), 300)
    along = np.array([np.cos(np.radians(20)), np.sin(np.radians(20))])
    pieces = [corners_of(*(250, 150) + n * 50 * along, 200, 20, 20) for n in (-1, 1)]
    seen = [Sighting(x, [detection(y, x, 0.9)]) for x, y in zip((left, right), pieces, strict=True)]
    (merged,) = merging.merge(seen, (0, 0, 20_000, 300), across_classes=False)
    whole = detection(corners_of(250, 150, 300, 20, 20), (0, 0, 500, 300), 0.9)
    np.testing.assert_allclose(merged.points, whole.points, atol=0.21)
    assert (merged.box_xyxy, merged.angle) == (
        pytest.approx(whole.box_xyxy, abs=0.21),
        pytest.approx(20, abs=0.1),
    )


@given(SEEDS)
@settings(max_examples=25)
def test_the_merge_equals_the_plain_one(seed):
    random, photo = np.random.default_rng(seed), (0, 0, 700, 300)
    truth = random.uniform([150, 50, 20, 10, -90], [550, 250, 120, 30, 90], (12, 5))
    views = {}
    for view in (photo, *tiles.of((300, 700), 300)):
        seen = (corners_of(*each + random.normal(0, 2, 5)) for each in truth)
        found = (detection(each, view, random.random()) for each in seen)
        views[view] = [x for x in found if x.box_xyxy[2] - x.box_xyxy[0] > 5 and x.score > 0.3]
    merged = merging.merge([Sighting(*each) for each in views.items()], photo, False)
    plain_views = {
        view: [PlainObject(x.box_xyxy, 0, "", x.score, 0, x.points, True) for x in own]
        for view, own in views.items()
    }
    plain = sorted(plain_merge.merge(plain_views, photo, False), key=lambda each: -each.score)
    assert [each.score for each in merged] == [each.score for each in plain]
    np.testing.assert_allclose([x.points for x in merged], [x.points for x in plain], atol=0.06)
