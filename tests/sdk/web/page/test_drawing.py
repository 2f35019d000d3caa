"""What the page draws of a result, and saves as a picture."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pycocotools import mask as coco

from support import photos
from support.photo_page import (
    MARKUP,
    PHOTO,
    PICTURE,
    RED,
    answer_with,
    canvas,
    choose,
    made_up,
    saved,
    says,
    wait_for_picture,
)


def test_a_photo_gets_cards_and_pointing_lights_up_both_ways(page):
    choose(page, PHOTO)
    says(page, "2 objects")
    wait_for_picture(page)
    red, blue = (page.locator(".card", has=page.locator(f"h3[title={x}]")) for x in ("red", "blue"))
    expect(red.locator(".class")).to_have_count(6)
    expect(red).to_contain_text("level 255")
    assert canvas(blue, "canvas")[44, 44, 2] > 240

    scale = canvas(page).shape[1] / 640
    in_red, in_blue = (
        (round(112 * scale), round(128 * scale)),
        (round(304 * scale), round(448 * scale)),
    )
    red.hover()
    assert canvas(page)[in_red][0] > 240 > 140 > canvas(page)[in_blue][2]
    page.hover("#canvas", position={"y": in_blue[0], "x": in_blue[1]})
    expect(page.locator(".card.active h3")).to_have_text("blue")


@pytest.mark.parametrize(
    ("kind", "orientation"), [("JPEG", 3), ("JPEG", 6), ("XMP", 3), ("WEBP", 3), ("TIFF", 8)]
)
def test_boxes_sit_right_on_a_turned_photo(page, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = PICTURE.rotate({3: 180, 6: 90, 8: -90}[orientation], expand=True)
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
    options = {"xmp": xmp} if kind == "XMP" else {"exif": exif}
    choose(page, photos.encode(stored, kind.replace("XMP", "JPEG"), **options))
    drawn = np.asarray(Image.open(io.BytesIO(saved(page, "#save-picture"))), int)
    changed = np.abs(drawn - np.asarray(PICTURE)).max(axis=2) > 40
    objects = json.loads(saved(page, "#save-json"))["objects"]
    assert {each["label"] for each in objects} == {"red", "blue"}
    for each in objects:
        x1, y1, x2, y2 = map(round, each["box"])
        assert not changed[y1 + 4 : y2 - 4, x1 + 4 : x2 - 4].any()
        assert changed[y1:y2, x1 - 1].all()
        assert changed[y1:y2, x2].all()


def test_heic_gets_a_preview(page, data):
    choose(page, (data / "formats/heic/hopper.heif").read_bytes(), name="a.heic")
    wait_for_picture(page)
    assert canvas(page).std() > 30


def test_a_transparent_png_is_shown_as_the_detector_saw_it(page):
    hidden = PICTURE.convert("RGBA")
    hidden.paste((*PICTURE.getpixel(RED[:2]), 0), RED)
    choose(page, photos.encode(hidden))
    says(page, "2 objects")
    expect(page.locator("#transparency")).to_be_visible()
    wait_for_picture(page)
    scale = (shown := canvas(page)).shape[1] / 640
    assert shown[round(112 * scale), round(128 * scale)] == pytest.approx((255, 0, 0), abs=8)
    choose(page, photos.encode(PICTURE.convert("RGBA")))
    wait_for_picture(page)
    expect(page.locator("#transparency")).to_be_hidden()


def test_an_early_click_downloads_a_large_webp_at_its_own_size(page, paint):
    with page.expect_download() as download, paint.holding():
        choose(page, photos.encode(photos.canvas((4200, 300)), "WEBP", method=0))
        says(page, "Working…")
        page.click("#save-picture")
    assert Image.open(download.value.path()).size == (4200, 300)


def test_points_parts_and_labels_with_markup(page):
    text = {MARKUP: [{"label": MARKUP, "class_id": -1, "score": 0.99}]}
    plate = made_up([100, 300, 200, 340], "one line", classifications=text)
    car = made_up([40, 200, 600, 460], MARKUP, points=[[300, 400, 1], [340, 400, 0.1]])
    car |= {"parts": {"plate": [plate], "wheel": []}, "classifications": {"colour": []}}
    answer_with(page, [car])
    choose(page, PHOTO)
    expect(page.locator(".card h3")).to_have_text([MARKUP, "plate: one line"])
    expect(page.locator(".card .card .text")).to_have_text(MARKUP)
    expect(page.locator(".answer p")).to_have_text(["none of these", "not found"])
    expect(page.locator(".chip")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0

    drawn = np.asarray(Image.open(io.BytesIO(saved(page, "#save-picture"))), int)
    assert drawn[320, 99].min() > 220
    assert drawn[400, 300].max() > 180 > drawn[400, 340].max()


def test_no_label_covers_a_small_object_in_a_crowd(page):
    boxes = [[x, y, x + 24, y + 30] for x in range(8, 600, 50) for y in range(8, 440, 70)]
    answer_with(page, [made_up(box, "face") for box in boxes])
    choose(page, photos.painted((640, 480)))
    drawn = np.asarray(Image.open(io.BytesIO(saved(page, "#save-picture"))).convert("L"), int)
    for x1, y1, x2, y2 in boxes:
        assert np.abs(drawn[y1:y2, x1:x2] - photos.GREY).max() < 25
    assert (drawn < 60).sum() > 10 * len(boxes)


def test_in_a_crowd_a_doubtful_answer_gives_way_to_the_class(page):
    def drawn(label, score):
        mood = {"mood": [{"label": label, "class_id": 0, "score": score}]}
        boxes = [[x, y, x + 20, y + 20] for x in range(20, 600, 100) for y in range(40, 440, 100)]
        answer_with(page, [made_up(box, "face", classifications=mood) for box in boxes])
        choose(page, PHOTO)
        expect(page.locator(".class").first).to_have_text(f"{label}{score:.2f}")
        return saved(page, "#save-picture")

    assert drawn("happy", 0.1) == drawn("face", 0.9) != drawn("happy", 0.9)


def test_masks_are_tinted_and_rotated_boxes_outlined_as_such(page):
    y, x = np.indices((480, 640))
    ring = np.abs(np.hypot(x - 140, y - 340) - 70) < 30
    counts = coco.encode(np.asfortranarray(ring, np.uint8))["counts"].decode()
    corners = [[300, 40, 1], [600, 200, 1], [584, 230, 1], [284, 70, 1]]
    masked = made_up([40, 240, 240, 440], "ring", mask={"size": [480, 640], "counts": counts})
    answer_with(page, [masked, made_up([284, 40, 600, 230], "ship", points=corners, angle=28.1)])
    choose(page, photos.encode(Image.new("RGB", (640, 480))))
    says(page, "2 objects")
    drawn = np.asarray(Image.open(io.BytesIO(saved(page, "#save-picture")))).max(axis=2) > 55
    assert (drawn != ring)[245:435, 45:235].mean() < 0.01
    assert drawn[119:122, 450].any()
    assert not drawn[150:240, 275:400].any()

    crop = page.locator(".card > canvas").last
    assert crop.evaluate("x => x.width / x.height") == pytest.approx(340 / 34, rel=0.05)

    scale = canvas(page).shape[1] / 640
    page.hover("#canvas", position={"x": 442 * scale, "y": 135 * scale})
    expect(page.locator(".card.active h3")).to_have_text("ship")
    page.hover("#canvas", position={"x": 320 * scale, "y": 200 * scale})
    expect(page.locator(".card.active")).to_have_count(0)
