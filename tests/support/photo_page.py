"""What a user does and sees on the page of `closeup web`."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from support import photos

RED, BLUE = (64, 64, 192, 160), (384, 256, 512, 352)
PICTURE = photos.canvas((640, 480), red=RED, blue=BLUE)
PHOTO = photos.encode(PICTURE)
MARKUP = """<img src=x onerror="throw 1"> 'a';b, "c" $HOME &amp;"""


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
