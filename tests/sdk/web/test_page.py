"""The page in a real Chromium, in front of a real Triton."""

import base64
import io
import json
import os
import re
import subprocess
from contextlib import ExitStack, chdir, redirect_stdout
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import Error, expect
from pycocotools import mask as coco

from support import browser as browsers
from support import cascades, manual, networks, photos, tools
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


@pytest.fixture(scope="module")
def shared_tab(browser, web):
    """A new tab costs a process, and a new page in this one doesn't."""
    with browsers.tab(browser, web) as opened:
        yield opened


@pytest.fixture
def page(shared_tab, web):
    shared_tab.goto(web)
    yield shared_tab
    shared_tab.unroute_all(behavior="ignoreErrors")
    shared_tab.set_viewport_size({"width": 1280, "height": 720})


@pytest.fixture(scope="module")
def crowd(browser, tmp_path_factory):
    """A cascade with scores by class. It finds 70 red, 70 green and 3 blue objects in each tile."""
    folder = tmp_path_factory.mktemp("crowd")
    scores = [(0.1 + n / 875, n % 2) for n in range(140)] + [(x, 2) for x in (0.35, 0.45, 0.8)]
    boxes = [(x, y, x + 5, y + 5) for y in range(10, 110, 7) for x in range(10, 147, 7)]
    rows = [(*box, *score) for box, score in zip(boxes, scores, strict=False)]
    networks.scripted_detector(folder / "detector.onnx", rows, side=160)
    (folder / "closeup.toml").write_text(f"""
        [detector]
        model = "detector.onnx"
        family = "yolov8"
        labels = {json.dumps(networks.PAINT_LABELS)}
        tiles = 640
        min_score = 0.3
        class_min_score = {{ red = 0.25, blue = 0.6 }}
    """)
    with (
        cascades.serve(cascades.build(folder / "closeup.toml", layout="fused")) as served,
        in_front_of(served.server.grpc_url) as url,
    ):
        yield url


def choose(page, *files, name="photo.png"):
    page.set_input_files("#files", [{"name": name, "mimeType": "", "buffer": x} for x in files])


def says(page, summary):
    expect(page.locator("#summary")).to_have_text(summary)


def wait_for_picture(page):
    expect(page.locator("#stage[aria-busy=false] canvas")).to_be_visible()


def saved(page, button):
    with page.expect_download() as download:
        page.dispatch_event(button, "click")
    return download.value.path().read_bytes()


def assert_snippets_agree(page, folder, name="photo.png", file=PHOTO):
    """Runs all three, and returns the document that they and the page give."""
    (folder / name).write_bytes(file)
    shown = json.loads(saved(page, "#save-json"))
    expect(page.locator(".card")).to_have_count(len(shown["objects"]))
    page.press("#show-code", "Enter")
    curl, python, javascript = page.locator("pre").all_text_contents()
    page.keyboard.press("Escape")
    path = f"{os.environ['PATH']}:{tools.PREFIX}/bin"
    options = {"cwd": folder, "text": True, "env": {"PATH": path}}
    assert json.loads(subprocess.check_output(["bash", "-c", curl], **options)) == shown
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        exec(python, {})
    lines = [f"{x['label']} {x['score']} {list(map(float, x['box']))}" for x in shown["objects"]]
    assert printed.getvalue().splitlines() == lines
    script = f"async (x) => {{ const file = new Uint8Array(x); {javascript} return answer; }}"
    assert page.evaluate(script, list(file)) == shown
    return shown


def canvas(page, selector="#canvas"):
    png = page.locator(selector).evaluate("canvas => canvas.toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))[..., :3]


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
    wait_for_picture(page)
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
    for title in ("Damaged photo", "Too large"):
        page.keyboard.press("ArrowRight")
        says(page, title)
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
        expect(page.locator("#failures")).to_be_hidden()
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
    choose(page, PHOTO, name=name)
    expect(page.locator("#name")).to_have_text(name)
    page.fill("#score", "0.2")
    page.locator(".chip", has_text="blue").click()
    says(page, "1 of 2 objects")
    assert len(assert_snippets_agree(page, tmp_path, name)["objects"]) == 1
    expect(page.locator("pre").first).to_contain_text("min_score=0.2")


def test_raising_the_slider_never_adds_an_object(page, crowd, tmp_path):
    def shown_at(score):
        page.fill("#score", str(score))
        objects = json.loads(saved(page, "#save-json"))["objects"]
        return [(each["label"], round(each["score"], 4)) for each in objects]

    page.goto(crowd)
    choose(page, PHOTO)
    says(page, "5 objects")
    expect(page.locator("#score")).to_have_value("0.25")
    expect(page.locator("#stricter")).to_contain_text("blue (0.60) and other classes (0.30)")
    assert shown_at(0.31) == [("blue", 0.8)]
    assert len(assert_snippets_agree(page, tmp_path)["objects"]) == 1
    assert shown_at(0.6) == [("blue", 0.8)]
    lowered, configured = shown_at(0.24), shown_at(0.25)
    assert len(configured) == 5
    assert {*configured, ("blue", 0.35), ("blue", 0.45)} < set(lowered)


def test_one_class_of_a_crowd_is_counted_as_its_curl_line_does(page, crowd, tmp_path):
    wide = photos.painted((1152, 640))
    page.goto(crowd)
    choose(page, wide)
    page.fill("#score", "0.05")
    says(page, "300 objects, and more past the limit")
    among_all = int(page.inner_text(".chip[value=red] .number").removesuffix("+"))
    page.press(".chip[value=red]", "Enter")
    alone = len(assert_snippets_agree(page, tmp_path, file=wide)["objects"])
    assert alone > among_all
    says(page, f"{alone} objects")
    expect(page.locator(".chip[value=red]")).to_have_text(f"red{alone}")
    expect(page.locator(".chip[value=green]")).to_contain_text("+")


def test_a_result_stays_while_the_server_is_stopped(page, paint):
    with ExitStack() as server:
        url = server.enter_context(in_front_of(paint.server.grpc_url))
        page.goto(url)
        choose(page, PHOTO)
        wait_for_picture(page)
        server.close()
        page.fill("#score", "0.1")
        expect(page.locator("#down")).to_contain_text("start it again")
        expect(page.locator("#stale")).to_contain_text("still the earlier result")
        says(page, "2 objects")
        assert len(json.loads(saved(page, "#save-json"))["objects"]) == 2

        with page.expect_response("**/predict?min_score=0.1*"):
            server.enter_context(in_front_of(paint.server.grpc_url, port=urlsplit(url).port))
        expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("#down")).to_be_hidden()


def test_the_banner_says_what_to_do_about_its_own_triton(page, closed_port):
    with in_front_of(f"grpc://127.0.0.1:{closed_port}", owns_server=True) as url:
        page.goto(url)
        expect(page.locator("#down")).to_contain_text("run closeup web again")
        assert not {"serve", f"127.0.0.1:{closed_port}."} & {*page.inner_text("#down").split()}


def test_thirty_photos_show_their_progress_and_count_their_failures(page, paint):
    small = photos.encode(photos.canvas((64, 64)), "JPEG")
    with paint.holding():
        choose(page, b"", b"a note", *[small] * 27, photos.cut_short())
        expect(page.locator("#batch-count")).to_have_text("2 of 30 photos done")
        expect(page.locator("#batch-bar")).to_have_js_property("position", 2 / 30)
        expect(page.locator("#failures")).to_have_text("2 failed")
    expect(page.locator("#batch-count")).to_have_text("30 photos")
    expect(page.locator("#failures")).to_have_text("3 failed")
    for words in ("can't be read as a photo", "end of this file is missing", "is empty"):
        page.press("#failures", "Enter")
        expect(page.locator("#notice")).to_contain_text(words)


def test_a_large_photo_shows_how_much_has_been_sent(page, paint):
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    usual = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", usual | {"uploadThroughput": 200_000})
    with paint.holding():
        choose(page, PHOTO.ljust(2 << 20, b"\0"))
        expect(page.locator("#notice")).to_have_text(re.compile(r"Sending the photo: [1-9]\d?%"))
        assert 0 < page.locator("#upload").evaluate("bar => bar.position") < 1
        network.send("Network.emulateNetworkConditions", usual)
        expect(page.locator("#notice")).to_have_text("Looking for objects.")
    network.detach()
    says(page, "2 objects")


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


def test_files_are_refused_in_plain_words(page):
    for file, words in (
        (b"Buy milk. See notes.txt", "This file can't be read as a photo. Choose a JPEG, "),
        (b"%PDF-1.7 !", "This file is a PDF document. Choose a JPEG, "),
        (bytes(2 << 20) + b"!", "This file has 2.1 MiB, and the limit is 2 MiB."),
    ):
        choose(page, file)
        expect(page.locator("#notice")).to_contain_text(words)
        assert not re.search(r"_|base64|upload|header", page.inner_text(".panel"))


def test_the_manual_s_fetch_from_another_origin(page, paint, web, caplog):
    (example,) = manual.blocks(manual.ROOT / "docs/web.md", "js")
    script = f"async (x) => {{ const file = new Uint8Array(x); {example} return objects.length; }}"

    def fetch(site, server):
        # This route has no content security policy, so it stands in for the user's own site.
        page.goto(f"{site}/openapi.json")
        return page.evaluate(script.replace("http://localhost:8080", server), list(PHOTO))

    with in_front_of(paint.server.grpc_url, [web]) as other:
        with pytest.raises(Error, match="Failed to fetch"):
            fetch(other, web)
        assert f"add --allow-origin {other}" in caplog.text
        assert fetch(web, other) == 2


def test_an_early_click_downloads_a_large_webp_at_its_own_size(page, paint):
    with page.expect_download() as download, paint.holding():
        choose(page, photos.encode(photos.canvas((4200, 300)), "WEBP", method=0))
        says(page, "Working…")
        page.click("#save-picture")
    assert Image.open(download.value.path()).size == (4200, 300)


def test_a_reload_warns_only_when_there_is_something_to_lose(page):
    warnings = []

    def stay(dialog):
        warnings.append(dialog.type)
        dialog.dismiss()

    page.on("dialog", stay)
    choose(page, b"no photo")
    says(page, "Not a photo")
    page.reload()
    choose(page, PHOTO)
    says(page, "2 objects")
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    page.remove_listener("dialog", stay)
    assert warnings == ["beforeunload"]
    says(page, "2 objects")


def test_the_focus_survives_a_result(page):
    with page.expect_file_chooser() as chooser:
        page.press("#welcome [data-action=choose]", "Enter")
    chooser.value.set_files({"name": "a.png", "mimeType": "", "buffer": PHOTO})
    wait_for_picture(page)
    expect(page.locator("#summary")).to_be_focused()

    held = []
    page.route("**/predict*", lambda route: held.append(route))
    with page.expect_request("**/predict*"):
        page.press("#score", "ArrowLeft")
    page.locator(".card").first.press("ArrowDown")
    held[0].continue_()
    wait_for_picture(page)
    expect(page.locator(".card").last).to_be_focused()


@pytest.mark.parametrize(("width", "height"), [(360, 640), (1280, 720)])
def test_every_control_is_in_reach(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    answer_with(page, [made_up(RED, f"class number {n}") for n in range(14)])
    choose(page, PHOTO, b"")
    wait_for_picture(page)
    is_on_top = """(control) => {
        const { left, top, width, height } = control.getBoundingClientRect();
        const at = (y) => document.elementFromPoint(left + width / 2, y);
        return [top + 2, top + height - 2].every((y) => control.contains(at(y)));
    }"""
    # Backwards, since that is the way in which a control scrolls under the photo.
    page.focus("#show-code")
    visited = []
    while "remove" not in visited:
        page.keyboard.press("Shift+Tab")
        name, is_clear, size = page.evaluate(f"""() => {{
            const x = document.activeElement;
            return [x.id || x.className, ({is_on_top})(x), Math.min(x.offsetWidth, x.offsetHeight)];
        }}""")
        assert is_clear, name
        assert size >= (44 if width == 360 else 24), name
        visited.append(name)
    assert (visited.count("chip"), visited.count("card active")) == (14, 1)
    assert page.locator("#chips").evaluate(
        "x => x.scrollWidth <= x.clientWidth && x.scrollHeight <= x.clientHeight"
    )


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


def test_a_phone_in_the_dark(browser, web):
    phone = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "color_scheme": "dark"}
    with browsers.tab(browser, web, device_scale_factor=1.5, **phone) as page:
        assert np.asarray(Image.open(io.BytesIO(page.screenshot()))).mean() < 90
        choose(page, b"no photo")
        says(page, "Not a photo")
        choose(page, PHOTO, name="long" * 60)
        wait_for_picture(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.tap("#canvas", position={"x": 448 * 360 / 640, "y": 304 * 360 / 640})
        expect(page.locator(".card.active h3")).to_have_text("blue")
        expect(page.locator(".card.active")).to_be_in_viewport()
        expect(page.locator("#canvas")).to_be_in_viewport(ratio=1)


def test_a_phone_on_its_side_shows_the_cards_beside_the_photo(page):
    page.set_viewport_size({"width": 740, "height": 360})
    choose(page, PHOTO, PHOTO)
    wait_for_picture(page)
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

    crop = page.locator(".card > canvas").last
    assert crop.evaluate("x => x.width / x.height") == pytest.approx(340 / 34, rel=0.05)

    scale = canvas(page).shape[1] / 640
    page.hover("#canvas", position={"x": 442 * scale, "y": 135 * scale})
    expect(page.locator(".card.active h3")).to_have_text("ship")
    page.hover("#canvas", position={"x": 320 * scale, "y": 200 * scale})
    expect(page.locator(".card.active")).to_have_count(0)
