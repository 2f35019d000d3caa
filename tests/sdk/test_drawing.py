"""Where labels land, judged from the drawn pixels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from closeup import Result
from closeup._drawing.label_places import LabelPlacer

GREY = 128


def found(box, label="face", answer="happy", sure=0.5, **more):
    ranked = [{"label": answer, "class_id": 0, "score": sure}] if answer else []
    entry = {"box": box, "label": label, "class_id": 0, "score": 0.9}
    return {**entry, "classifications": {"mood": ranked}, **more}


def drawn(objects, size_wh=(640, 480), picture_wh=None):
    width, height = size_wh
    document = {"build": "", "width": width, "height": height, "truncated": False}
    result = Result.from_dict({**document, "objects": objects})
    return np.asarray(result.draw(Image.new("RGB", picture_wh or size_wh, (GREY,) * 3)))


def ink(pixels):
    return pixels.max(axis=2) < 90


def within(pixels, box):
    x1, y1, x2, y2 = box
    return pixels[y1:y2, x1:x2]


@pytest.mark.parametrize("scale", [1, 6])
def test_no_face_of_a_crowd_is_touched(scale):
    corners = [(x, y) for x in range(6, 600, 45) for y in range(6, 440, 70)]
    boxes = [[scale * each for each in (x, y, x + 28, y + 34)] for x, y in corners]
    pixels = drawn([found(box) for box in boxes], (640 * scale, 480 * scale))
    assert all((within(pixels, box) == GREY).all() for box in boxes)
    one = ink(drawn([found(boxes[8], label="", answer="happy")], (640 * scale, 480 * scale)))
    assert ink(pixels).sum() > len(boxes) / 4 * one.sum()


def test_in_a_crowd_a_doubtful_answer_gives_way_to_the_class():
    def crowd(**options):
        corners = [(x, y) for x in range(20, 600, 100) for y in range(40, 440, 100)]
        return drawn([found([x, y, x + 20, y + 20], **options) for x, y in corners])

    assert (crowd(sure=0.1) == crowd(answer="face")).all()
    assert (crowd(sure=0.9) != crowd(answer="face")).any()


@pytest.mark.parametrize("corner", [(0, 0), (610, 0), (0, 450), (610, 450)])
def test_an_object_in_a_corner_gets_its_whole_label_beside_it(corner):
    x, y = corner
    pixels = drawn([found([x, y, x + 30, y + 30])])
    assert (within(pixels, (x + 3, y + 3, x + 27, y + 27)) == GREY).all()
    assert ink(pixels).sum() == ink(drawn([found([300, 200, 330, 230])])).sum() > 0


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, *[st.integers(1, 150)] * 2), max_size=25))
def test_places_are_on_the_picture_apart_and_off_small_objects(rows):
    boxes = [(x, y, x + width, y + height) for x, y, width, height in rows]
    room, covered = LabelPlacer((450, 450), boxes, [], 12), np.zeros((450, 450), int)
    for place in filter(None, (room.take(box, 60, 16) for box in boxes)):
        patch = within(covered, map(int, place))
        assert patch.shape == (16, 60)
        patch += 1
    assert covered.max() == bool(boxes)
    for box in boxes:
        patch = within(covered, box)
        assert patch.mean() <= (0.15 if min(patch.shape) >= 48 else 0)


def test_points_follow_a_scaled_copy_and_unseen_ones_are_left_out():
    face = found([100, 100, 400, 400], points=[[200, 200, 1], [300, 300, 0.1]])
    pixels = drawn([face], picture_wh=(320, 240))
    assert (pixels[100, 100] != GREY).any()
    assert (pixels[150, 150] == GREY).all()


def test_a_part_is_drawn_with_its_text():
    def car(number):
        plate = found([280, 300, 360, 325], "one line", number)
        return drawn([found([100, 100, 540, 400], "car", parts={"plate": [plate]})])

    pixels = car("K73519")
    assert (pixels[299, 280:360] == 255).all()
    assert (within(pixels, (280, 300, 360, 325)) == GREY).all()
    assert (pixels != car("T48206")).any()


@pytest.mark.parametrize("answer", ["daisy", None])
@pytest.mark.parametrize("size_wh", [(640, 480), (96, 48)])
def test_the_whole_photo_has_an_answer_and_no_frame(answer, size_wh):
    pixels = drawn([found([0, 0, *size_wh], "", answer, class_id=-1)], size_wh)
    assert ink(pixels).any()
    assert (pixels[: size_wh[1] // 2] == GREY).all()


@pytest.mark.parametrize("label", ["x" * 5000, "two\nlines", " ", "<b>猫</b>"])
def test_any_label_and_a_box_without_area(label):
    pixels = drawn([found([300, 200, 340, 240], label), found([0, 0, 0, 0], label)])
    assert ink(pixels).any()
    assert (within(pixels, (300, 200, 340, 240)) == GREY).all()
