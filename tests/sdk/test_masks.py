"""Masks and rotated boxes in a result: as arrays, drawn, cut out, and given to supervision."""

import tracemalloc

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco

from closeup import Mask, Result
from closeup.accuracy.evaluation import labelled_masks
from closeup.accuracy.truth.boxes import Segmentation
from support import shapes

TRIANGLE = np.pad(np.tri(40, 60, dtype=bool), [(20, 40), (30, 110)])
SHIP = [[54.9, 24.0, 1], [131.5, 88.3, 1], [125.1, 96.0, 1], [48.5, 31.7, 1]]


def encoded(pixels):
    return {
        "size": list(pixels.shape),
        "counts": coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode(),
    }


def result_of(*objects, size_hw=(100, 200)):
    usual = {"label": "a", "class_id": 0, "score": 0.9, "classifications": {}}
    sizes = {"width": size_hw[1], "height": size_hw[0], "truncated": False}
    document = {"format": 1, "build": "", **sizes, "objects": [usual | each for each in objects]}
    assert Result.from_dict(document).to_dict() == document
    return Result.from_dict(document)


SEGMENTED = result_of({"box": [30.4, 20, 89.6, 60], "mask": encoded(TRIANGLE)})


@given(st.integers(0, 10_000), st.sampled_from([0, 0.02, 0.5, 1]))
def test_an_array_and_the_area_are_pycocotools_s(seed, share):
    random = np.random.default_rng(seed)
    pixels = random.random(random.integers(1, 70, 2)) < share
    mask = Mask(size=pixels.shape, counts=encoded(pixels)["counts"])
    np.testing.assert_array_equal(mask.to_array(), pixels, strict=True)
    assert mask.area == pixels.sum() == coco.area(mask.to_dict())
    x1, y1, x2, y2 = box = np.sort(random.uniform(-9, 80, (2, 2)), axis=0).ravel()
    rows, columns = (
        slice(*np.clip([np.floor(a), np.ceil(b)], 0, 99).astype(int))
        for a, b in ((y1, y2), (x1, x2))
    )
    np.testing.assert_array_equal(mask.to_array(box), pixels[rows, columns], strict=True)


@pytest.mark.parametrize("counts", ["", "5", "5P", "7O", "é"])
def test_counts_that_don_t_fit_the_size_are_refused(counts):
    with pytest.raises(ValueError, match="don't add up"):
        Mask(size=(2, 3), counts=counts).to_array()


def test_the_masks_of_a_48_mp_photo_take_the_memory_of_their_boxes():
    boxes = [[20.0 * n, 10.0 * n, 20.0 * n + 200, 10.0 * n + 100] for n in range(20)]
    masks = coco.frPyObjects(np.array([[x, y, 200, 100] for x, y, *_ in boxes]), 6000, 8000)
    objects = (
        {"box": x, "mask": {**y, "counts": y["counts"].decode()}}
        for x, y in zip(boxes, masks, strict=True)
    )
    result, photo = result_of(*objects, size_hw=(6000, 8000)), np.zeros((6000, 8000, 3), np.uint8)
    tracemalloc.start()
    try:
        areas = [each[..., 3].astype(bool).sum() for each in result.crops(photo, transparent=True)]
        converted, (_, peak) = result.to_supervision(), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert areas == converted.area.tolist() == [20_000] * 20
    # The crops themselves are 1.6 MB, and one mask of the whole photo would be 48.
    assert peak < 5e6


@pytest.mark.parametrize("shape", [(100, 200, 3), (100, 200, 4), (100, 200)])
def test_a_transparent_crop_keeps_nothing_of_the_background(shape):
    photo, inside = (
        np.random.default_rng(0).integers(1, 256, shape, np.uint8),
        TRIANGLE[20:60, 30:90],
    )
    (crop,) = SEGMENTED.crops(photo, transparent=True)
    colours = np.broadcast_to(np.atleast_3d(photo)[20:60, 30:90, :3], (40, 60, 3))
    np.testing.assert_array_equal(
        crop, np.dstack([colours, np.full((40, 60), 255)]) * inside[..., None]
    )
    if len(shape) == 2:
        (picture,) = SEGMENTED.crops(Image.fromarray(photo), transparent=True)
        np.testing.assert_array_equal(picture, crop)
    assert SEGMENTED.crops(photo)[0].base is photo


def test_transparency_needs_masks():
    with pytest.raises(ValueError, match="transparent needs masks"):
        result_of({"box": [0, 0, 9, 9]}).crops(np.zeros((100, 200, 3), np.uint8), transparent=True)


@pytest.mark.parametrize("scale", [1, 3])
def test_a_mask_is_tinted_and_nothing_beside_it(scale):
    black = Image.new("RGB", (200 * scale, 100 * scale))
    bare = result_of({"box": list(SEGMENTED.objects[0].box)})
    drawn, without = (np.asarray(each.draw(black)) for each in (SEGMENTED, bare))
    is_tinted, is_free = (drawn != without).any(axis=2), ~without.any(axis=2)
    middles = np.s_[scale // 2 :: scale, scale // 2 :: scale]
    np.testing.assert_array_equal(is_tinted[middles], TRIANGLE & is_free[middles])
    assert is_tinted.sum() > 600 * scale**2


def test_a_rotated_box_is_drawn_in_place_of_its_hull():
    result = result_of({"box": [48.5, 24, 131.5, 96], "points": SHIP, "angle": 40.0})
    is_drawn = np.asarray(result.draw(Image.new("RGB", (200, 100)))).any(axis=2)
    for (x1, y1, _), (x2, y2, _) in zip(SHIP, SHIP[1:] + SHIP[:1], strict=True):
        x, y = round((x1 + x2) / 2), round((y1 + y2) / 2)
        assert is_drawn[y - 1 : y + 2, x - 1 : x + 2].any()
    assert not is_drawn[60:, :70].any()
    assert not is_drawn[59:62, 89:92].any()


def test_supervision_gets_masks_and_oriented_boxes():
    np.testing.assert_array_equal(SEGMENTED.to_supervision().mask, TRIANGLE[None], strict=True)
    level = result_of({"box": [48.5, 24, 131.5, 96], "points": SHIP, "angle": 0.0}).to_supervision()
    scene = supervision.OrientedBoxAnnotator().annotate(np.zeros((100, 200, 3), np.uint8), level)
    assert scene[56, 93].any()
    assert (
        shapes.overlap_of(level.data["xyxyxyxy"][0], shapes.corners_of(90, 60, 100, 10, 40)) > 0.98
    )
    assert "xyxyxyxy" not in result_of({"box": [0, 0, 9, 9], "points": SHIP}).to_supervision().data


def test_a_labelled_mask_follows_its_resized_photo():
    doubled = TRIANGLE.repeat(2, axis=0).repeat(2, axis=1)
    plain = {"size": [100, 200], "counts": SEGMENTED.objects[0].mask.run_lengths().tolist()}
    for segmentation in (encoded(TRIANGLE), plain):
        np.testing.assert_array_equal(
            coco.decode(labelled_masks.encoded(Segmentation(segmentation), 200, 400)), doubled
        )
    square = Segmentation([[10, 10, 30, 10, 30, 20, 10, 20]]).scaled(2, 2)
    assert coco.toBbox(labelled_masks.encoded(square, 200, 400)).tolist() == [20, 20, 40, 20]


@pytest.mark.parametrize(
    "segmentation",
    ["x", [[1, 2, 3, 4]], [[np.nan] * 6], {"size": [100, 200], "counts": [9]}, encoded(TRIANGLE.T)],
    ids=range(5),
)
def test_a_labelled_mask_that_is_none(segmentation):
    assert labelled_masks.encoded(Segmentation(segmentation), 100, 200) is None
