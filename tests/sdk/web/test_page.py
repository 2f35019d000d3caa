"""The page in a real Chromium, in front of a real Triton."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pycocotools import mask as coco

from support import browser as browsers
from support import photos
from support.web import in_front_of

RED, BLUE = (64, 64, 192, 160), (384, 256, 512, 352)
PICTURE = photos.canvas((640, 480), red=RED, blue=BLUE)
PHOTO = photos.encode(PICTURE)
MARKUP = """<img src=x onerror="throw 1"> 'a';b, "c" $HOME &amp;"""


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def web(browser, paint):
    with in_front_of(paint.server.grpc_url, file_mib=2) as url:
        yield url


@pytest.fixture
def page(browser, web):
    with browsers.tab(browser, web) as opened:
        expect(opened.locator("#server")).to_have_text("Ready")
        yield opened


def choose(page, *files, name="photo.png"):
    with page.expect_file_chooser() as chooser:
        page.locator("[data-action=choose]:visible").click()
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": each} for each in files])


def says(page, summary):
    expect(page.locator("#summary")).to_have_text(summary)


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path().read_bytes()


def canvas(page):
    return np.asarray(Image.open(io.BytesIO(page.locator("#canvas").screenshot())))[..., :3]


def answer_with(page, objects):
    document = {"format": 1, "build": "", "width": 640, "height": 480, "truncated": False}
    page.route("**/predict*", lambda route: route.fulfill(json={**document, "objects": objects}))


def made_up(box, label, score=0.9, **more):
    return {
        "box": box,
        "label": label,
        "class_id": 0,
        "score": score,
        "classifications": {},
        **more,
    }


def test_a_photo_gets_cards_and_pointing_lights_up_both_ways(page):
    choose(page, PHOTO)
    says(page, "2 objects")
    expect(page.locator("#save-picture")).to_be_enabled()
    red, blue = (page.locator(".card", has=page.locator(f"h3[title={x}]")) for x in ("red", "blue"))
    expect(red.locator(".class")).to_have_count(6)
    expect(red).to_contain_text("level 255")
    crop = Image.open(io.BytesIO(blue.locator("canvas").screenshot()))
    assert crop.getpixel((44, 44))[2] > 240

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
    expect(page.locator("#save-picture")).to_be_enabled()
    assert canvas(page).std() > 30


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_dropping_and_pasting(page, event):
    script = """([kind, bytes]) => {
        const data = new DataTransfer();
        if (bytes) data.items.add(new File([new Uint8Array(bytes)], "a.png"));
        const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
        dispatchEvent(new Kind(kind, { dataTransfer: data, clipboardData: data }));
    }"""
    page.evaluate(script, [event, None])
    expect(page.locator("#toast")).to_contain_text("text or a link")
    page.evaluate(script, [event, list(PHOTO)])
    says(page, "2 objects")


def test_the_camera_takes_a_photo_and_is_turned_off(page):
    page.get_by_role("button", name="Use the camera").click()
    page.click("#shutter")
    expect(page.locator("#name")).to_have_text("camera.jpg")
    expect(page.locator("#save-picture")).to_be_enabled()
    assert page.evaluate("document.querySelector('video').srcObject.active") is False


def test_many_photos_and_their_states_from_the_keyboard(page):
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    files = [PHOTO, photos.painted((64, 64)), photos.cut_short(), bytes(3 << 20)]
    chooser.value.set_files([{"name": "a", "mimeType": "", "buffer": each} for each in files])
    expect(page.locator("#strip span")).to_have_text(["2", "0", "!", "!"])

    page.focus("#show-code")
    for _ in range(3):
        page.keyboard.press("Shift+Tab")
    expect(page.locator(".card.active")).to_be_focused()

    page.focus("#strip [aria-current=true]")
    page.keyboard.press("ArrowRight")
    says(page, "Nothing found")
    for code in ("image_truncated", "file_too_large"):
        page.keyboard.press("ArrowRight")
        says(page, "This file was refused")
        expect(page.locator("#notice-code")).to_have_text(code)
        expect(page.locator("#save-json")).to_be_disabled()
    for _ in files:
        page.press("#remove", "Enter")
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()


def test_working_then_down_then_back(page, paint):
    with paint.holding():
        choose(page, PHOTO)
        says(page, "Working…")
    says(page, "2 objects")
    with paint.draining():
        while page.request.get(f"{page.url}health").ok:
            pass
        choose(page, PHOTO)
        says(page, "Waiting for the server")
        expect(page.locator("#down")).to_be_visible()
    says(page, "2 objects")
    expect(page.locator("#down")).to_be_hidden()


def test_the_slider_filters_at_once_and_asks_again(page):
    answer_with(page, [made_up(RED, "red", 0.9), made_up(BLUE, "blue", 0.4)])
    choose(page, PHOTO)
    says(page, "2 objects")
    with page.expect_request("**/predict?min_score=0.5*"):
        page.fill("#score", "0.5")
    says(page, "1 object")
    expect(page.locator(".card h3")).to_have_text(["red"])


def test_the_snippets_give_what_the_page_shows(page, tmp_path):
    name = f"{MARKUP}\\.png"
    (tmp_path / name).write_bytes(PHOTO)
    choose(page, PHOTO, name=name)
    expect(page.locator("#name")).to_have_text(name)
    page.fill("#score", "0.2")
    page.locator(".chip", has_text="blue").click()
    says(page, "1 of 2 objects")
    shown = json.loads(saved(page, "#save-json"))
    (blue,) = shown["objects"]

    page.click("#show-code")
    curl, python, javascript = page.locator("pre").all_text_contents()
    assert "min_score=0.2" in curl
    options = {"cwd": tmp_path, "text": True, "env": {"PATH": os.environ["PATH"]}}
    assert json.loads(subprocess.check_output(["bash", "-c", curl], **options)) == shown
    printed = subprocess.check_output([sys.executable, "-c", python], **options)
    assert printed.startswith(f"blue {blue['score']}")
    assert len(printed.splitlines()) == 1
    script = f"async (x) => {{ const file = new Uint8Array(x); {javascript} return answer; }}"
    assert page.evaluate(script, list(PHOTO)) == shown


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
    def crowd(label, score):
        mood = {"mood": [{"label": label, "class_id": 0, "score": score}]}
        boxes = [[x, y, x + 20, y + 20] for x in range(20, 600, 100) for y in range(40, 440, 100)]
        answer_with(page, [made_up(box, "face", classifications=mood) for box in boxes])
        choose(page, PHOTO)
        expect(page.locator(".class").first).to_have_text(f"{label}{score:.2f}")
        return saved(page, "#save-picture")

    assert crowd("happy", 0.1) == crowd("face", 0.9) != crowd("happy", 0.9)


def test_a_phone_in_the_dark(browser, web):
    phone = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "color_scheme": "dark"}
    with browsers.tab(browser, web, device_scale_factor=2, **phone) as page:
        assert np.asarray(Image.open(io.BytesIO(page.screenshot()))).mean() < 90
        choose(page, b"no photo")
        says(page, "This file was refused")
        choose(page, PHOTO, name="long" * 60)
        expect(page.locator("#save-picture")).to_be_enabled()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.tap("#canvas", position={"x": 448 * 360 / 640, "y": 304 * 360 / 640})
        expect(page.locator(".card.active h3")).to_have_text("blue")
        expect(page.locator(".card.active")).to_be_in_viewport()
        expect(page.locator("#canvas")).to_be_in_viewport(ratio=1)


def test_a_phone_on_its_side_shows_the_cards_beside_the_photo(browser, web):
    with browsers.tab(browser, web, viewport={"width": 740, "height": 360}) as page:
        choose(page, PHOTO, PHOTO)
        expect(page.locator("#save-picture")).to_be_enabled()
        expect(page.locator(".card h3").first).to_be_in_viewport(timeout=2000)
        assert page.locator("#canvas").bounding_box()["height"] > 180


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

    scale = canvas(page).shape[1] / 640
    page.hover("#canvas", position={"x": 442 * scale, "y": 135 * scale})
    expect(page.locator(".card.active h3")).to_have_text("ship")
    page.hover("#canvas", position={"x": 320 * scale, "y": 200 * scale})
    expect(page.locator(".card.active")).to_have_count(0)
