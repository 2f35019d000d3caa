"""How photos come in, and what the page says while they wait or when they fail."""

import json
import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import photos
from support.photo_page import PHOTO, choose, saved, says, wait_for_picture
from support.web import in_front_of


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


def test_files_are_refused_in_plain_words(page):
    for file, words in (
        (b"Buy milk. See notes.txt", "This file can't be read as a photo. Choose a JPEG, "),
        (b"%PDF-1.7 !", "This file is a PDF document. Choose a JPEG, "),
        (bytes(2 << 20) + b"!", "This file has 2.1 MiB, and the limit is 2 MiB."),
    ):
        choose(page, file)
        expect(page.locator("#notice")).to_contain_text(words)
        assert not re.search(r"_|base64|upload|header", page.inner_text(".panel"))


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
