"""Masks and rotated boxes through the real server, in both layouts."""

import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from support import cascades, photos, shapes

RED, BLUE, GREEN = (40, 60, 360, 300), (150, 130, 230, 210), (400, 200, 592, 328)


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    return shapes.write_config(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module", params=cascades.LAYOUTS)
def served(request, config_file):
    with cascades.serve(cascades.build(config_file, layout=request.param)) as running:
        yield running


@pytest.fixture(scope="module")
def image():
    """A red disc with a blue one in it, and a green box whose green rises to the right and down."""
    pixels = np.array(shapes.discs((640, 400), red=RED, blue=BLUE))
    pixels[200:328, 400:592] = (0, 255, 0)
    pixels[210:318, 410:582, 1] = 20 + np.indices((108, 172)).T.dot([1.5, 0.4]).T
    return Image.fromarray(pixels)


def document(served, image, **parameters):
    file = np.array([photos.encode(image)], object)
    return json.loads(served.infer("closeup", "RESULT", parameters, IMAGE=file).item())


def overlap(encoded, image, colour):
    painted, found = (np.asarray(image) == photos.COLOURS[colour]).all(axis=2), coco.decode(encoded)
    return (painted & found).sum() / (painted | found).sum()


def test_an_object_and_its_part_each_have_their_mask(served, image):
    red, _ = document(served, image)["objects"]
    (spot,) = red["parts"]["spot"]
    assert red["mask"]["size"] == spot["mask"]["size"] == [400, 640]
    assert overlap(red["mask"], image, "red") > 0.98
    assert overlap(spot["mask"], image, "blue") > 0.97


def test_photos_in_one_batch_keep_their_own_masks(served):
    images = [
        shapes.discs((400 + 40 * n, 300), red=(30 * n, 20, 150 + 40 * n, 250)) for n in range(6)
    ]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda each: document(served, each), images))
    for each, result in zip(images, results, strict=True):
        assert overlap(result["objects"][0]["mask"], each, "red") > 0.97


def test_declining_masks_changes_nothing_else(served, image):
    full, bare = document(served, image), document(served, image, masks=False)
    for each in (*full["objects"], *full["objects"][0]["parts"]["spot"]):
        del each["mask"]
    assert full == bare


def crop_of(found, name):
    return np.reshape(found["features"][name], (3, *shapes.CROP_HW)).transpose(1, 2, 0) * 255


def test_the_classifier_sees_only_what_the_mask_holds(served, image):
    red, _ = document(served, image)["objects"]
    crop = crop_of(red, "alone")
    # The box with its margin is 384 by 288 pixels.
    inside = coco.decode(red["mask"])[36 + 9 : 324 : 18, 8 + 4 : 392 : 8].astype(bool)
    assert 0.4 < inside.mean() < 0.6
    np.testing.assert_allclose(crop[~inside], 7, atol=0.01)
    assert (np.abs(crop[inside] - (255, 0, 0)).max(axis=1) < 1).mean() > 0.95


def test_a_caller_s_box_has_no_mask_and_a_caller_s_crop_needs_none(served, image):
    (given,) = document(served, image, boxes=json.dumps([[*RED, "red"]]))["objects"]
    assert (given["skipped"], "mask" in given) == ({"alone": "no_mask"}, False)
    assert overlap(given["parts"]["spot"][0]["mask"], image, "blue") > 0.97
    inputs = {"PIXELS": np.full(48, 200, np.uint8), "SIZES": np.array([[4, 4]], np.int32)}
    answer = served.infer("closeup_crops", "RESULT", {"classifier": "alone"}, **inputs).item()
    np.testing.assert_allclose(crop_of(json.loads(answer)["crops"][0], "alone"), 200, atol=0.01)


def test_a_part_with_masks_on_more_objects_than_it_takes_at_once(served, image):
    boxes = [[100 - 3 * n, 100 - n, 250 + n, 250, "red"] for n in range(19)]
    for each in document(served, image, boxes=json.dumps(boxes), classifiers="spot")["objects"]:
        assert overlap(each["parts"]["spot"][0]["mask"], image, "blue") > 0.97


def test_a_rotated_box_is_straightened_for_its_classifier(served, image):
    _, green = document(served, image)["objects"]
    assert [each["angle"] for each in green["parts"]["ship"]] == [40, 40, -40]
    for found, (x, y, *_) in zip(green["parts"]["ship"], shapes.SHIPS, strict=False):
        # OpenCV counts from the centre of the first pixel.
        centre = (x + GREEN[0] - 0.5, y + GREEN[1] - 0.5)
        level = cv2.warpAffine(
            np.asarray(image), cv2.getRotationMatrix2D(centre, found["angle"], 1), image.size
        )
        expected = cv2.resize(cv2.getRectSubPix(level, (100, 10), centre), shapes.CROP_HW[::-1])
        assert np.ptp(expected[..., 1]) > 50
        np.testing.assert_allclose(crop_of(found, "straight"), expected, atol=2.5)


def test_the_description_names_the_shapes(served, image):
    described = document(served, image, describe=True)
    assert (described["masks"], described["classifiers"]["alone"]["fills_background"]) == (
        True,
        True,
    )
    ship, spot = described["parts"]["ship"], described["parts"]["spot"]
    assert (ship["rotated"], ship["points"], "masks" in ship, spot["masks"]) == (
        True,
        4,
        False,
        True,
    )
